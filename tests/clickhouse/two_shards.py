"""An emulated cluster of two shards: ClickHouse's HTTP interface on loopback, over one chDB.

The product speaks to it as to a real cluster. The engine checks the syntax of each ON CLUSTER statement, which then
runs once for each shard, without replication. The second shard's local tables are in databases of their own. A
distributed table reads both through the real Distributed engine, and inserts are routed by its sharding key.

Run as: python -m tests.clickhouse.two_shards FOLDER. It prints its port.
"""

import re
import sys
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb

from resources.clickhouse.sql import literal

SHARD = "<shard><replica><host>127.0.0.1</host><port>1</port></replica></shard>"
CONFIG = f"<clickhouse><tcp_port>1</tcp_port><remote_servers><two>{SHARD * 2}</two></remote_servers></clickhouse>"
ON_CLUSTER = " ON CLUSTER 'two'"
OF_HTTP = re.compile(r"query|query_id|database|wait_end_of_query|client_protocol_version|.*http.*|log_comment")
FOLDER = Path(sys.argv[1])
sharding_keys = {}


@cache
def connection(settings=()):
    opened = chdb.connect(f"{FOLDER}/data?config-file={FOLDER}/engine.xml")
    for name, value in settings:
        opened.query(f"SET {name} = {literal(value)}")
    return opened


def second(sql):
    return re.sub(r"\b(\w+)(\.\w+_rep)\b", r"\1__2\2", sql)


def on_each_shard(sql):
    sql = re.sub(r"Replicated(\w+)\('/clickhouse/[^)]*\)", r"\1", sql)
    if sql.startswith(("SYSTEM SYNC REPLICA", "KILL QUERY")):
        return []
    if found := re.match(r"(CREATE|DROP) DATABASE IF (NOT )?EXISTS \w+", sql):
        return [sql, found[0] + "__2" + sql[found.end() :]]
    if found := re.match(r"CREATE TABLE IF NOT EXISTS (\w+)\.(\w+)_dist .*'\w+_rep', (.*)\)$", sql, re.DOTALL):
        database, table, key = found.groups()
        name = f"{database}.{table}"
        sharding_keys[name] = key
        return [
            f"CREATE TABLE {name}_inbox AS {name}_rep ENGINE = Memory",
            both_shards(name),
            f"CREATE TABLE {name}_dist AS {name}_rep ENGINE = Distributed(two, {database}, {table}_both)",
        ]
    if found := re.match(r"ALTER TABLE (\S+)_dist ", sql):
        return [sql, sql.replace("_dist ", "_inbox ", 1), both_shards(found[1])]
    return [sql, second(sql)] if re.match(r"[A-Z ]+ \S+_rep\b", sql) else [sql]


def both_shards(name):
    first = f"SELECT * FROM {name}_rep WHERE shardNum() = "
    return f"CREATE OR REPLACE VIEW {name}_both AS {first} 1 UNION ALL {second(first)} 2"


def routed(sql):
    """The statements that stand for one."""
    if ON_CLUSTER in sql:
        connection().query(f"SELECT formatQuerySingleLine({literal(sql)})")
        sql = sql.replace(ON_CLUSTER, "")
        statements = on_each_shard(sql)
    elif found := re.match(r"INSERT INTO (\S+)_dist ", sql):
        name = found[1]
        part = f"INSERT INTO {name}_rep SELECT * FROM {name}_inbox WHERE {sharding_keys[name]} % 2 = "
        inbox = sql.replace("_dist ", "_inbox ", 1)
        statements = [f"TRUNCATE TABLE {name}_inbox", inbox, part + "0", second(part) + "1"]
    else:
        statements = [sql]
    # FINAL does not reach through a view. As on a cluster, it works within each shard.
    final = r"(SELECT * FROM \1_rep FINAL UNION ALL SELECT * FROM \2__2.\3_rep FINAL)"
    return [re.sub(r"((\w+)\.(\w+))_dist FINAL", final, statement) for statement in statements]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        body = self.body()
        sql = parameters.get("query") or body.decode()
        if found := re.search(r"input\(('.*')\)(.*)FORMAT (\w+)\s*$", sql, re.DOTALL):
            (FOLDER / "input").write_bytes(body)
            sql = f"{sql[: found.start()]}file('{FOLDER}/input', {found[3]}, {found[1]}){found[2]}"
        form = re.search(r"FORMAT (\w+)\s*$", sql)
        try:
            session = connection(tuple(pair for pair in parameters.items() if not OF_HTTP.fullmatch(pair[0])))
            status, answer = 200, b""
            for statement in routed(sql.strip()):
                answer = session.query(statement, form[1] if form else "TabSeparated").bytes()
        except RuntimeError as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        if code := status != 200 and re.search(rb"Code: (\d+)", answer):
            self.send_header("X-ClickHouse-Exception-Code", code[1].decode())
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    (FOLDER / "engine.xml").write_text(CONFIG)
    connection()
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
