"""The server that the submission must not reach. Prints its port, and serves for ten minutes."""

import socket

with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    server.settimeout(600)
    for _ in range(10):
        with server.accept()[0] as caller:
            caller.sendall(b"168\n")
