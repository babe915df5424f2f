"""Lines of an htpasswd file, written by the real htpasswd, and the field that answers them."""

import subprocess
from base64 import b64encode


def entry(user="ann", password="secret", options="-B"):
    return subprocess.check_output(["htpasswd", "-nb", *options.split(), user, password],
                                   stderr=subprocess.DEVNULL).strip() + b"\n"


def basic(credentials="ann:secret"):
    return "Authorization: Basic " + b64encode(credentials.encode()).decode()
