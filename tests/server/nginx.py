"""A real nginx that ends TLS on a loopback port, with a certificate made for the occasion."""

import socket
import ssl
import subprocess
import time
from contextlib import contextmanager
from string import Template

import trustme

from tests.server.support import program

# The `location` block is the one that docs/server.md gives.
CONFIGURATION = Template("""
    daemon off;
    master_process off;
    pid nginx.pid;
    events {}
    http {
        access_log off;
        client_body_temp_path body;
        proxy_temp_path proxy;
        fastcgi_temp_path fastcgi;
        uwsgi_temp_path uwsgi;
        scgi_temp_path scgi;
        server {
            listen 127.0.0.1:$port ssl;
            ssl_certificate server.pem;
            ssl_certificate_key server.pem;
            location /triage/ {
                proxy_pass $upstream;
                proxy_set_header Host $$http_host;
                proxy_http_version 1.1;
                proxy_request_buffering off;
                proxy_read_timeout 10m;
                client_max_body_size 0;
            }
        }
    }
""")


@contextmanager
def tls_proxy(folder, upstream):
    """Gives the page's address, and a context that trusts it. An `upstream` ending in `/` strips the prefix."""
    nginx, authority, trust = program("nginx", "/usr/sbin"), trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.configure_trust(trust)
    # nginx cannot pick a port itself.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(CONFIGURATION.substitute(port=port, upstream=upstream))
    with subprocess.Popen([nginx, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as run:
        try:
            # It writes this file once it listens.
            while not (folder / "nginx.pid").exists():
                assert run.poll() is None, "nginx did not start"
                time.sleep(0.01)
            yield f"https://127.0.0.1:{port}/triage", trust
        finally:
            run.terminate()
