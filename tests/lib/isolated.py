"""isolated.py PORT COMMAND...: runs COMMAND with a network of its own, which has only loopback.

Connections to PORT on our loopback are passed on to the same port there; 0 is for none. act needs this, since it
connects a socket to a public address when it starts. COMMAND and all that it starts end with this process.
"""
import os
import socket
import subprocess
import sys
import threading


def copy(source, sink):
    try:
        while data := source.recv(1 << 18):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass


def join(client, port):
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=copy, args=(server, client), daemon=True)
        back.start()
        copy(client, server)
        back.join()


def serve(listener, port):
    while True:
        threading.Thread(target=join, args=(listener.accept()[0], port), daemon=True).start()


def outside(port, command):
    # A socket stays in the network where it was made.
    listener = socket.create_server(("127.0.0.1", port), backlog=128)
    listener.set_inheritable(True)
    user = ["--map-root-user"] if os.geteuid() else []
    os.execvp("unshare", ["unshare", *user, "--net", "--pid", "--mount-proc", "--kill-child", sys.executable, "-IS",
                          __file__, "--inside", str(listener.fileno()), *command])


def inside(descriptor, command):
    listener = socket.socket(fileno=descriptor)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    threading.Thread(target=serve, args=(listener, listener.getsockname()[1]), daemon=True).start()
    sys.exit(subprocess.run(command).returncode)


if sys.argv[1] == "--inside":
    inside(int(sys.argv[2]), sys.argv[3:])
else:
    outside(int(sys.argv[1]), sys.argv[2:])
