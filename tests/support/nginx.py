"""Real nginx before an OpenSearch that has no security plugin, adding TLS and sign-in."""

import socket
from base64 import b64encode
from contextlib import suppress
from hashlib import sha1

import trustme

from scripts.servers.cache import require
from scripts.servers.process import HOST, Server, free_port

USERNAME = "indexer"
PASSWORD = "s3cr/t#p@ss:é"

_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; client_max_body_size 1m;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  {}
}}
"""
_SIGN_IN = """
  ssl_certificate server.pem; ssl_certificate_key server.pem;
  server {{
    listen {host}:{password_port} ssl;
    auth_basic opensearch; auth_basic_user_file users;
    location /search/ {{ proxy_pass {upstream}/; }}
  }}
  server {{
    listen {host}:{certificate_port} ssl;
    ssl_client_certificate ca.pem; ssl_verify_client on;
    location / {{ proxy_pass {upstream}; }}
  }}
"""


class Nginx(Server):
    """`password_url` wants a password and `certificate_url` a certificate. Bodies stop at 1 MiB.

    Its folder holds ca.pem, client.pem, client.key and stranger.pem, signed by another authority.
    """

    def __init__(self, upstream):
        super().__init__("nginx")
        self._upstream = upstream
        self._ports = {"password_port": free_port(), "certificate_port": free_port()}
        self.password_url = f"https://{HOST}:{self._ports['password_port']}/search"
        self.certificate_url = f"https://{HOST}:{self._ports['certificate_port']}"

    def prepare(self):
        folder, authority = self.folder, trustme.CA()
        client = authority.issue_cert("indexer.example")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(
            folder / "server.pem"
        )
        client.cert_chain_pems[0].write_to_path(folder / "client.pem")
        client.private_key_pem.write_to_path(folder / "client.key")
        stranger = trustme.CA().issue_cert("indexer.example")
        stranger.private_key_and_cert_chain_pem.write_to_path(folder / "stranger.pem")
        digest = b64encode(sha1(PASSWORD.encode()).digest()).decode()
        (folder / "users").write_text(f"{USERNAME}:{{SHA}}{digest}\n")
        (folder / "nginx.conf").write_text(_CONFIG.format(self.configuration()))
        return [str(require("nginx")), "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"], {}

    def configuration(self):
        return _SIGN_IN.format(host=HOST, upstream=self._upstream, **self._ports)

    def answers(self):
        with suppress(OSError), socket.create_connection((HOST, self._ports["certificate_port"])):
            return True
        return False


class Balancer(Nginx):
    """One `url` for a cluster. As by default, a write that reached a node is not sent to another."""

    def __init__(self, nodes):
        super().__init__(None)
        self._nodes = nodes
        self._port = self._ports["certificate_port"]
        self.url = f"http://{HOST}:{self._port}"

    def configuration(self):
        servers = " ".join(f"server {HOST}:{node.port};" for node in self._nodes)
        return f"""
        upstream cluster {{ {servers} }}
        server {{
          listen {HOST}:{self._port}; client_max_body_size 20m;
          location / {{ proxy_pass http://cluster; }}
        }}"""
