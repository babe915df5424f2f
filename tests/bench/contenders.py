"""Who races, and the configuration that shows each at its best.

All get the row's number of workers, no access log unless the row has one, no cap on requests per connection,
an upstream pool that holds every connection, and timeouts that outlast a row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tls
from workloads import HOST, MIB, Figure, Workload

SPARE_CONNECTIONS = 64

# From this size on, large buffers and splicing save more than they cost.
LARGE_RESPONSE_BYTES = 64 * 1024

# Headrace's limit for a connection. gtlsclient opens as many as it may.
HTTP3_STREAMS = 100

NGINX_CACHE_NODE_BYTES = 128
NGINX_CACHE_FILE_HEAD_BYTES = 600  # its own header, the key and the response's head

# What Varnish would write to its log in shared memory, which stands for an access log here.
VARNISH_RECORDS = """Begin End Link Timestamp ReqStart ReqMethod ReqURL ReqProtocol ReqHeader ReqUnset ReqAcct
    RespProtocol RespStatus RespReason RespHeader RespUnset BereqMethod BereqURL BereqProtocol BereqHeader
    BereqUnset BereqAcct BerespProtocol BerespStatus BerespReason BerespHeader BerespUnset BackendOpen
    BackendClose VCL_call VCL_return VCL_use Hit TTL Storage Filters Fetch_Body Length ExpKill""".split()

FASTCGI_PARAMS = "/etc/nginx/fastcgi_params"


@dataclass(frozen=True)
class Setup:
    """What one instance of a contender is configured to serve."""

    workload: Workload
    port: int
    origin_ports: tuple[int, ...]
    folder: Path
    tmpfs: Path  # a folder in memory
    certificate: Path  # with its key

    @property
    def origin_port(self) -> int:
        (port,) = self.origin_ports
        return port

    @property
    def output(self) -> Path:
        """Takes the contender's standard output and errors, and its access log."""
        return self.folder / "log"

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def static_file(self) -> Path:
        return self.files / "bytes" / str(self.workload.response_bytes)

    @property
    def php_socket(self) -> Path:
        return self.folder / "php"

    @property
    def clients(self) -> int:
        if self.workload.http3:  # The peers size other things by it, which each stream needs.
            return self.pool
        return self.workload.connections + self.workload.downloads + SPARE_CONNECTIONS

    @property
    def pool(self) -> int:
        return self.workload.requests_in_flight + SPARE_CONNECTIONS

    @property
    def large_responses(self) -> bool:
        return self.workload.response_bytes >= LARGE_RESPONSE_BYTES

    @property
    def short_connections(self) -> bool:
        return self.workload.reconnects or self.workload.full_handshakes

    @property
    def clients_leave(self) -> bool:
        return self.workload.figure is Figure.UPSTREAM_CONNECTIONS

    @property
    def holds_responses(self) -> bool:
        """A peer closes the upstream connection when a write to the client fails, so it should write last."""
        return self.clients_leave and not self.workload.must_stream


@dataclass(frozen=True)
class Contender:
    name: str
    program: str
    configure: Callable[[Setup], str]
    options: tuple[str, ...]  # the path of the configuration follows these
    version_option: str
    is_peer: bool = True
    is_floor: bool = False  # the relay, which does less than a proxy must
    arguments: Callable[[Setup], list[str]] = lambda setup: []  # what its configuration cannot say

    def enters(self, workload: Workload) -> bool:
        if self.is_floor:
            return workload.target_of_floor is not None
        return not self.is_peer or self.name in workload.peers


def if_tls(setup: Setup, text: str) -> str:
    return text if setup.workload.tls else ""


def if_http3(setup: Setup, text: str) -> str:
    return text if setup.workload.http3 else ""


def if_balanced(setup: Setup, text: str) -> str:
    return text if setup.workload.servers > 1 else ""


def if_cached(setup: Setup, text: str) -> str:
    return text if setup.workload.cache_bytes else ""


def each_origin(setup: Setup, line: str) -> str:
    return "\n".join(line.format(port=port) for port in setup.origin_ports)


def headrace_config(setup: Setup) -> str:
    secure = f"""\
tls_cert = {setup.certificate}
tls_min_version = {tls.VERSION.removeprefix("TLSv")}
tls_ciphers = {tls.CIPHER}
tls_groups = {tls.GROUP}
"""
    room = f"[cache]\nmemory = {setup.workload.cache_bytes}"
    return f"""\
[global]
workers = {setup.workload.workers}
max_connections = {setup.clients}
control_socket = {setup.folder}/control
{"tls_ticket_lifetime = off" if setup.workload.full_handshakes else ""}

[log]
access = {setup.output if setup.workload.logged else "off"}

{if_cached(setup, room)}

[listener web]
bind = 127.0.0.1:{setup.port}
{"defer_accept = on" if setup.workload.defers_accept else ""}
{if_http3(setup, "http3 = on")}
{if_tls(setup, secure)}
[upstream origin]
{each_origin(setup, "server = 127.0.0.1:{port}")}

[route app]
{f"files = {setup.files}" if setup.workload.static or setup.workload.php else "upstream = origin"}
{if_cached(setup, "cache = on")}
{f"php = unix:{setup.php_socket}" if setup.workload.php else ""}
"""


def nginx_tuning(setup: Setup) -> str:
    """What a row needs beyond the defaults. The buffers let one read take a whole message."""
    workload = setup.workload
    return " ".join(text for wanted, text in (
        (workload.logged, f"access_log {setup.output} combined buffer=64k flush=1s;"),
        (len(workload.request()) > 1024, "client_header_buffer_size 4k;"),
        (4096 < workload.response_bytes < LARGE_RESPONSE_BYTES,
         "proxy_buffer_size 16k; proxy_buffers 4 16k;"),
        (workload.static, f"location /bytes/ {{ root {setup.files}; sendfile on; tcp_nopush on;"
                          " open_file_cache max=16; }"),
        (workload.http3, f"listen 127.0.0.1:{setup.port} quic reuseport rcvbuf=4m sndbuf=4m; quic_gso on;"
                         f" http3_max_concurrent_streams {HTTP3_STREAMS};"),
        (workload.http3 and setup.large_responses, "http3_stream_buffer_size 256k;"),
        (workload.cache_bytes, "proxy_cache pages;"),
        (workload.figure is Figure.CPU_PER_HIT, f"open_file_cache max={2 * workload.urls} inactive=1h;"
                                                " open_file_cache_valid 1h; sendfile on; tcp_nopush on;"),
        # It is told the script, and so looks for no file.
        (workload.php, f"location ~ ^/ {{ fastcgi_pass unix:{setup.php_socket}; include {FASTCGI_PARAMS};"
                       f" fastcgi_param SCRIPT_FILENAME {setup.files}/index.php; }}"),
    ) if wanted)


def nginx_cache(setup: Setup) -> str:
    """max_size is enforced only every ten seconds, so the room is set by how many keys the zone holds."""
    entries = setup.workload.cache_bytes // (setup.workload.response_bytes + NGINX_CACHE_FILE_HEAD_BYTES)
    zone_bytes = entries * NGINX_CACHE_NODE_BYTES * 65 // 64 + 16 * 1024
    return f"proxy_cache_path {setup.tmpfs}/pages keys_zone=pages:{zone_bytes} use_temp_path=off inactive=1d;"


def nginx_config(setup: Setup) -> str:
    # nginx starts to close idle connections when under a sixteenth of its slots are free.
    slots = (setup.clients + setup.pool) * 16 // 15
    if setup.workload.http3:  # Each stream takes a slot, also the six that a connection always has.
        slots += 7 * setup.clients
    # nginx passes a buffer on only once it is full, so large ones hold a response back.
    large_buffers = setup.large_responses and not setup.workload.must_stream
    size = "64k" if setup.workload.http3 else "32k" if setup.workload.tls else "256k"
    buffers = f"proxy_buffer_size {size}; proxy_buffers 4 {size};" if large_buffers else ""
    temporary_paths = " ".join(f"{kind}_temp_path {setup.folder}/{kind};"
                               for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    deferred = "deferred" if setup.short_connections else ""
    # Otherwise one worker would take nearly all connections.
    spread = "reuseport" if setup.workload.workers > 1 else ""
    host = "$host" if setup.workload.http3 else "$http_host"  # HTTP/3 leaves the latter empty.
    protocols = if_tls(setup, "ssl http2" if setup.workload.http2 else "ssl")
    secure = f"""\
ssl_certificate {setup.certificate};
        ssl_certificate_key {setup.certificate};
        ssl_protocols {tls.VERSION};
        ssl_conf_command Ciphersuites {tls.CIPHER};
        ssl_ecdh_curve {tls.GROUP};"""
    return f"""\
daemon off;
worker_processes {setup.workload.workers};
pid {setup.folder}/pid;
error_log stderr warn;
events {{
    worker_connections {slots};
    multi_accept on;
}}
http {{
    access_log off;
    server_tokens off;
    client_body_buffer_size 1m;
    keepalive_requests 1000000000;
    keepalive_timeout 300s;
    {temporary_paths}
    {if_cached(setup, nginx_cache(setup))}
    upstream origin {{
        {if_balanced(setup, "zone origin 1m; least_conn;")}
        {each_origin(setup, "server 127.0.0.1:{port};")}
        keepalive {setup.pool};
        keepalive_requests 1000000000;
        keepalive_timeout 300s;
    }}
    server {{
        listen 127.0.0.1:{setup.port} backlog=4096 {protocols} {deferred} {spread};
        {nginx_tuning(setup)}
        {if_tls(setup, secure)}
        location / {{
            proxy_pass http://origin;
            proxy_http_version 1.1;
            proxy_redirect off;
            proxy_max_temp_file_size 0;
            {buffers}
            proxy_ignore_client_abort {"on" if setup.clients_leave else "off"};
            proxy_set_header Connection "";
            proxy_set_header Host {host};
            proxy_set_header X-Forwarded-For $remote_addr;
            proxy_set_header X-Forwarded-Proto {setup.workload.scheme};
            proxy_set_header X-Forwarded-Host {host};
            proxy_set_header X-Real-IP $remote_addr;
        }}
    }}
}}
"""


HAPROXY_COMBINED_LOG = """\
log stdout format raw local0
    capture request header Referer len 256
    capture request header User-Agent len 256
    log-format '%ci - - [%trl] "%r" %ST %B "%[capture.req.hdr(0)]" "%[capture.req.hdr(1)]"'
"""


def haproxy_config(setup: Setup) -> str:
    secure = (f"ssl crt {setup.certificate} ssl-min-ver {tls.VERSION} ciphersuites {tls.CIPHER}"
              f" curves {tls.GROUP} alpn h2,http/1.1")
    # HAProxy reads this file once, at start, and answers from memory.
    static = f"http-request return status 200 content-type application/octet-stream file {setup.static_file}"
    defer = "defer-accept" if setup.short_connections else ""
    # A socket for each thread saves handing connections over.
    shards = "shards by-thread" if setup.short_connections and setup.workload.workers > 1 else ""
    splices = setup.large_responses and not setup.holds_responses and not setup.workload.tls
    seals_much = setup.large_responses and setup.workload.tls and not setup.workload.http3
    cache = f"cache pages\n    total-max-size {setup.workload.cache_bytes // MIB}\n    max-age 86400"
    on_a_miss = if_cached(setup, "unless { res.cache_hit }")
    quic = f"""limited-quic
    tune.quic.frontend.max-streams-bidi {HTTP3_STREAMS}
    tune.quic.frontend.max-idle-timeout 300s
    {"tune.bufsize 65536" if setup.large_responses else ""}"""
    # By default HAProxy stops pooling once upstream connections take a fifth of its descriptors,
    # and in a reload it closes idle clients at once, which loses the requests that are on their way.
    return f"""\
global
    nbthread {setup.workload.workers}
    maxconn {setup.clients}
    tune.pool-low-fd-ratio 100
    tune.pool-high-fd-ratio 100
    {"tune.bufsize 262144" if setup.holds_responses else ""}
    {"tune.bufsize 131072" if seals_much else ""}
    {"tune.pipesize 1048576" if splices else ""}
    {if_http3(setup, quic)}

defaults
    mode http
    timeout connect 5s
    timeout client 300s
    timeout server 300s
    option idle-close-on-response
    {"option splice-response" if splices else ""}

{if_cached(setup, cache)}

listen web
    bind 127.0.0.1:{setup.port} backlog 4096 {defer} {shards} {if_tls(setup, secure)}
    {if_http3(setup, f"bind quic4@127.0.0.1:{setup.port} {secure} alpn h3")}
    {HAPROXY_COMBINED_LOG if setup.workload.logged else ""}
    {static if setup.workload.static else ""}
    http-reuse always
    {if_balanced(setup, "balance leastconn")}
    {"http-response wait-for-body time 1s" if setup.holds_responses else ""}
    option forwardfor
    {if_cached(setup, "http-request cache-use pages")}
    {if_cached(setup, "http-response cache-store pages")}
    http-request set-header X-Forwarded-Proto {setup.workload.scheme} {on_a_miss}
    http-request set-header X-Forwarded-Host %[req.hdr(host)] {on_a_miss}
    http-request set-header X-Real-IP %[src] {on_a_miss}
    default-server pool-max-conn -1 pool-purge-delay 300s
    {each_origin(setup, "server origin{port} 127.0.0.1:{port}")}
"""


def h2o_config(setup: Setup) -> str:
    # neverbleed would sign in another process, at the cost of a round trip.
    secure = f"""\
  ssl:
    certificate-file: {setup.certificate}
    key-file: {setup.certificate}
    neverbleed: OFF
    ocsp-update-interval: 0
"""
    # H2O has no variables in headers, so it is given two of the values as constants.
    proxy = f"""\
proxy.reverse.url: http://127.0.0.1:{setup.origin_port}/
        proxy.timeout.keepalive: 300000
        proxy.preserve-host: ON
        proxy.header.add: "X-Forwarded-Host: {HOST}"
        proxy.header.add: "X-Real-IP: 127.0.0.1"
"""
    return f"""\
num-threads: {setup.workload.workers}
max-connections: {setup.clients}
http1-request-timeout: 300
http2-idle-timeout: 300
send-server-name: OFF
proxy.emit-via-header: OFF
{f"access-log: {setup.output}" if setup.workload.logged else ""}
listen:
  host: 127.0.0.1
  port: {setup.port}
{if_tls(setup, secure)}hosts:
  default:
    paths:
      /:
        {f"file.dir: {setup.files}" if setup.workload.static else proxy}
"""


def varnish_config(setup: Setup) -> str:
    return f"""\
vcl 4.1;
backend origin {{ .host = "127.0.0.1"; .port = "{setup.origin_port}"; }}
sub vcl_recv {{ return (hash); }}
sub vcl_backend_fetch {{
    set bereq.http.X-Forwarded-Proto = "{setup.workload.scheme}";
    set bereq.http.X-Forwarded-Host = bereq.http.Host;
    set bereq.http.X-Real-IP = client.ip;
}}
"""


def varnish_arguments(setup: Setup) -> list[str]:
    # Each client takes a thread, and so does each fetch.
    threads = setup.clients + setup.pool
    parameters = {"thread_pools": 1, "thread_pool_min": threads, "thread_pool_max": threads,
                  "timeout_idle": 300, "backend_idle_timeout": 300, "listen_depth": 4096,
                  "http_gzip_support": "off", "vsl_mask": ",".join(f"-{name}" for name in VARNISH_RECORDS)}
    if setup.workload.figure is Figure.MISS_RATIO:
        parameters["lru_interval"] = 0  # Otherwise a hit counts only every two seconds, which is ages here.
    return ["-a", f"127.0.0.1:{setup.port}", "-n", str(setup.tmpfs / "varnish"),
            "-s", f"malloc,{setup.workload.cache_bytes}",
            *(word for name, value in parameters.items() for word in ("-p", f"{name}={value}"))]


def headrace(name: str, program: str) -> Contender:
    return Contender(name, program, headrace_config, ("-c",), "--version", is_peer=False)


def relay(program: str) -> Contender:
    return Contender("relay", program, lambda setup: f"{setup.port} {setup.origin_port}\n", (), "",
                     is_peer=False, is_floor=True)


PEERS = (
    Contender("nginx", "nginx", nginx_config, ("-e", "stderr", "-c"), "-v"),
    Contender("haproxy", "haproxy", haproxy_config, ("-db", "-f"), "-v"),
    Contender("h2o", "h2o", h2o_config, ("-c",), "--version"),
    Contender("varnish", "varnishd", varnish_config, ("-j", "none", "-F", "-T", "none", "-f"), "-V",
              arguments=varnish_arguments),
)
