"""What the page's server refuses."""

import http.client
import json
import socket
from contextlib import closing
from urllib.parse import quote, urlsplit

import psutil
import pytest

pytestmark = pytest.mark.slow


def ask(server, path, body=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(server.address).netloc)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_only_this_computer_is_served(server):
    sockets = psutil.Process(server.pid).net_connections()
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert ask(server, "/config", Host="elsewhere.example")[0] == 400


@pytest.mark.parametrize("route", ["file=", "file/", "proxy=", "file%3D"])
def test_no_url_is_fetched(server, route):
    with socket.create_server(("127.0.0.1", 0)) as mock:
        url = f"http://127.0.0.1:{mock.getsockname()[1]}/table.csv"
        for spelling in (url, quote(url, safe="")):
            # Gradio itself refuses only private addresses, so the refusal must be the page's own.
            found = ask(server, f"/gradio_api/{route}{spelling}")
            assert found == (404, "The page has no such route.")
        mock.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock.accept()


def test_a_tab_can_name_no_file_but_an_upload(server, tmp_path):
    (path := tmp_path / "private.csv").write_text("secret,y\n" + "1,2\n3,4\n" * 10)
    (component,) = json.loads(ask(server, "/config")[1])["components"]
    request = {"visitor": "a", "choices": {"upload": str(path)}, "action": None, "shown": {}}
    call = {"component_id": component["id"], "session_hash": "a", "fn_name": "reply"}
    _, reply = ask(server, "/gradio_api/component_server", call | {"data": request})
    assert "Pick an example, or upload a table." in reply
    assert "secret" not in reply
    assert ask(server, f"/gradio_api/file={path}")[0] == 404
