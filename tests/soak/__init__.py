"""Checked traffic through one daemon, while backends die, clients vanish and the config reloads."""
