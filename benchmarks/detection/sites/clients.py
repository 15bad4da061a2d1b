"""The users of a scene: requests at random times, whether or not the last one was answered.

clients.py SEED KIND RATE TARGET...
"""

import contextlib
import http.client
import queue
import random
import socket
import ssl
import sys
import threading
import time

LONGEST_SECONDS = 90
TIMEOUT_SECONDS = 10
POOL_SIZE = 10


def page(host, proxy=None):
    path = f"/{random.randint(1, 40)}?visitor={random.randrange(30)}"
    server = (proxy, 3128) if proxy else (host, 80)
    with contextlib.closing(http.client.HTTPConnection(*server, TIMEOUT_SECONDS)) as connection:
        connection.request("GET", f"http://{host}{path}" if proxy else path)
        connection.getresponse().read()


def secure_page(host):
    """The scene's certificate is one that its server has signed itself."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.load_verify_locations("shop.crt")
    connection = http.client.HTTPSConnection(host, timeout=TIMEOUT_SECONDS, context=tls)
    with contextlib.closing(connection):
        connection.request("GET", f"/{random.randint(1, 40)}")
        connection.getresponse().read()


def proxied_page(host):
    page(host, proxy="10.0.0.10")


def name(domain):
    socket.getaddrinfo(f"host{int(random.expovariate(0.1))}.{domain}.", 443)


def log(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        line = f"<134>shop: order {random.getrandbits(32)} {'item ' * random.randint(5, 50)}"
        sender.sendto(line.encode(), path)


def pooled(connect, use):
    """An application's pool, which replaces a connection that has failed when it next needs one."""
    pool = queue.Queue()
    for _ in range(POOL_SIZE):
        pool.put(None)

    def request(host):
        connection, healthy = pool.get(timeout=TIMEOUT_SECONDS), None
        try:
            connection = connection or connect(host)
            use(connection)
            healthy = connection
        finally:
            pool.put(healthy)

    return request


def open_postgres(host):
    import psycopg2

    connection = psycopg2.connect(host=host, user="postgres", connect_timeout=3)
    connection.autocommit = True
    return connection


def query(connection):
    connection.cursor().execute("select * from pg_type limit %s", [random.randint(1, 12)])


def open_memcached(host):
    from pymemcache import Client

    return Client((host, 11211), connect_timeout=1, timeout=1)


def use_cache(cache):
    key = f"session{random.randrange(300)}"
    if cache.get(key) is None:
        cache.set(key, random.randbytes(random.randint(100, 1200)))


def open_beanstalkd(host):
    return socket.create_connection((host, 11300), 2).makefile("rwb", 0)


def run_job(stream):
    stream.write(b"put 0 0 60 11\r\nsend a mail\r\n")
    stream.readline()
    stream.write(b"reserve\r\n")
    number = stream.readline().split()[1]
    stream.readline()
    stream.write(b"delete %s\r\n" % number)
    stream.readline()


def open_nats(host):
    connection = socket.create_connection((host, 4222), 2)
    connection.recv(4096)
    connection.sendall(b'CONNECT {"verbose":false}\r\nSUB orders workers 1\r\n')
    return connection


def publish(connection):
    connection.sendall(b"PONG\r\nPUB orders 200\r\n%s\r\nPING\r\n" % (b"x" * 200))
    if not connection.recv(65536):
        raise ConnectionError("the server has closed the connection")


KINDS = {
    "page": page,
    "secure_page": secure_page,
    "proxied_page": proxied_page,
    "name": name,
    "log": log,
    "postgres": pooled(open_postgres, query),
    "memcached": pooled(open_memcached, use_cache),
    "beanstalkd": pooled(open_beanstalkd, run_job),
    "nats": pooled(open_nats, publish),
}


def attempt(request, target):
    try:
        request(target)
    except Exception as error:  # each library has its own, and a user goes on after any of them
        print(f"{target}: {error!r}", flush=True)


if __name__ == "__main__":
    seed, kind, rate, *targets = sys.argv[1:]
    arrivals = random.Random(seed)
    start, due = time.monotonic(), 0.0
    while (due := due + arrivals.expovariate(float(rate))) < LONGEST_SECONDS:
        time.sleep(max(0, start + due - time.monotonic()))
        work = (KINDS[kind], arrivals.choice(targets))
        threading.Thread(target=attempt, args=work, daemon=True).start()
