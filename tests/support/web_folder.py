import contextlib
import http.server
import threading


@contextlib.contextmanager
def serving_folder():
    """Serves the files of the current directory on loopback, and gives the server's address."""
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
