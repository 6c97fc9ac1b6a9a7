"""The part of an Ouster's HTTP API that ouster-sdk uses to configure firmware 3.0. It runs in a process of its own."""

import json
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote_plus

from deltarig.sim.ouster_packets import metadata

PORT = 80  # the SDK can use no other
CHANGEABLE = {"udp_dest", "udp_port_lidar", "udp_port_imu", "operating_mode"}


class _Api(HTTPServer):
    def __init__(self, address: str, config: dict[str, Any], init_id: int) -> None:
        super().__init__((address, PORT), _Handler)
        self.active, self.staged, self.init_id = config, dict(config), init_id

    def answer(self, request: str, body: bytes, client: str) -> Any:
        """Raises KeyError for what a sensor does not have, and ValueError for what it refuses."""
        path, _, query = request.removeprefix("/api/v1/").partition("?")
        arguments = unquote_plus(query.removeprefix("args="))
        if path == "sensor/cmd/set_config_param":
            self._stage(json.loads(arguments.removeprefix(". ")), client)
            return "set_config_param"
        if path == "sensor/cmd/set_udp_dest_auto":
            self._stage({"udp_dest": "@auto"}, client)
            return {}
        if path == "sensor/cmd/reinitialize" or body:
            self._stage(json.loads(body or "{}"), client)
            self.active, self.init_id = dict(self.staged), self.init_id + 1
            return {}
        whole = metadata(self.active, self.init_id)
        return {
            "sensor/metadata": whole,
            **{f"sensor/metadata/{name}": section for name, section in whole.items()},
            "sensor/config": self.active,
            "sensor/cmd/get_config_param": self.staged if arguments == "staged" else self.active,
            "system/firmware": {"fw": whole["sensor_info"]["image_rev"]},
            "user/data": "",
        }[path]

    def _stage(self, changes: dict[str, Any], client: str) -> None:
        if changes.get("udp_dest") == "@auto":
            changes["udp_dest"] = client
        if changes.get("udp_dest") and not ip_address(changes["udp_dest"]).is_loopback:
            raise ValueError("the simulated sensor sends to this computer only")
        for key, value in changes.items():
            if key not in CHANGEABLE and self.staged.get(key, value) != value:
                raise ValueError(f"the simulated sensor cannot change {key}")
        self.staged.update(changes)


class _Handler(BaseHTTPRequestHandler):
    server: _Api

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, answer = 200, self.server.answer(self.path, body, self.client_address[0])
        except KeyError:
            status, answer = 404, {"error": "not found"}
        except ValueError as error:
            status, answer = 400, {"error": str(error)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


def serve(sensor: dict[str, Any]) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield the active configuration and the initialization id, once listening and after each request."""
    with _Api(**sensor) as api:
        while True:
            yield api.active, api.init_id
            api.handle_request()
