"""An emulated cluster of two shards: ClickHouse's HTTP interface on loopback, over one chDB.

The product speaks to it as to a real cluster, as a user who has only the grants that the manual lists. Every statement
and setting reaches the engine. One with ON CLUSTER is parsed as it is and then runs once for each shard, without
replication; one without reaches the first shard only. The second shard's local tables are in databases of their own. A
distributed table reads both through the real Distributed engine, and inserts are routed by its sharding key.

Run as: python -m tests.clickhouse.two_shards FOLDER. It prints its port.
"""

import re
import sys
import uuid
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb

from resources.clickhouse.sql import literal

SHARD = "<shard><replica><host>127.0.0.1</host><port>1</port></replica></shard>"
FOLDER = Path(sys.argv[1])
CONFIG = f"""<clickhouse>
    <tcp_port>1</tcp_port>
    <users_config>{FOLDER}/users.xml</users_config>
    <access_control_improvements>
        <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
        <table_engines_require_grant>true</table_engines_require_grant>
    </access_control_improvements>
    <remote_servers><default>{SHARD}</default><two>{SHARD * 2}</two><other>{SHARD * 2}</other></remote_servers>
</clickhouse>"""
ON_CLUSTER = re.compile(r" ON CLUSTER '(two|other)'")
OF_HTTP = re.compile(r"query|query_id|database|wait_end_of_query|client_protocol_version|.*http.*")
LAYERS = ("meta", "stg", "ods", "dm", "ads")
sharding_keys = {}


def users():
    """The manual's grants, for each layer on both shards, and two that only the emulation needs."""
    manual = (Path(__file__).parents[2] / "docs/clickhouse.md").read_text()
    grants = [*re.findall(r"^(GRANT [^;]*) TO dwh;", manual, re.MULTILINE), "GRANT FILE ON *.*, TABLE ENGINE ON Memory"]
    databases = [name + shard for name in LAYERS for shard in ("", "__2")]
    queries = {grant.replace(" meta.*", f" {name}.*") for grant in grants for name in databases}
    granted = "".join(f"<query>{query}</query>" for query in queries)
    user = f"<password/><profile>default</profile><networks><ip>127.0.0.1</ip></networks><grants>{granted}</grants>"
    return f"<clickhouse><profiles><default/></profiles><users><default>{user}</default></users></clickhouse>"


@cache
def connection(settings=()):
    opened = chdb.connect(f"{FOLDER}/data?config-file={FOLDER}/engine.xml")
    for name, value in settings:
        opened.query(f"SET {name} = {literal(value)}")
    return opened


def require(grant):
    if connection().query(f"CHECK GRANT {grant}", "TabSeparated").bytes() != b"1\n":
        raise RuntimeError(f"Code: 497. DB::Exception: The grant {grant} is missing. (ACCESS_DENIED)")


def run(session, statement, form):
    try:
        return session.query(statement, form).bytes()
    except RuntimeError as error:
        # The engine says this only after it has checked the grant and found the table.
        if statement.startswith("SYSTEM SYNC REPLICA") and "is not replicated" in str(error):
            return b""
        raise


def second(sql):
    return re.sub(r"\b(\w+)(\.\w+_rep)\b", r"\1__2\2", sql)


def on_each_shard(sql):
    if found := re.match(
        r"(CREATE TABLE IF NOT EXISTS \S+)(?: UUID '(.*?)')?(.*)Replicated(\w+)\(.*?\)(.*)", sql, re.DOTALL
    ):
        start, given, columns, engine, keys = found.groups()
        require(f"TABLE ENGINE ON Replicated{engine}")
        # A cluster gives the table one UUID on every host. One engine cannot, so the second shard's is its comment.
        name, rest = literal(given or uuid.uuid4()), columns + engine + keys
        return [f"{start} UUID {name}{rest}", second(f"{start}{rest} COMMENT {name}")]
    if found := re.match(r"(CREATE|DROP) DATABASE IF (NOT )?EXISTS (\w+)", sql):
        if found[1] == "DROP":
            for name in [name for name in sharding_keys if name.startswith(f"{found[3]}.")]:
                del sharding_keys[name]
        return [sql, found[0] + "__2" + sql[found.end() :]]
    if found := re.match(r"CREATE (.*?) (\w+)\.(\w+)_dist .*'(\w+)_rep', (.*)\)$", sql, re.DOTALL):
        how, database, table, local, key = found.groups()
        sharding_keys[f"{database}.{table}"] = key
        return [
            f"CREATE {how} {database}.{table}_inbox AS {database}.{local}_rep ENGINE = Memory",
            both_shards(f"{database}.{local}"),
            sql.replace(f"'{local}_rep'", f"'{local}_both'"),
        ]
    if found := re.match(r"DROP TABLE IF EXISTS (\S+)_dist ", sql):
        return [sql, *(f"DROP TABLE IF EXISTS {found[1]}_{part} SYNC" for part in ("inbox", "both"))]
    if found := re.match(r"ALTER TABLE (\S+)_dist ", sql):
        return [sql, sql.replace("_dist ", "_inbox ", 1), both_shards(found[1])]
    return [sql, second(sql)] if re.match(r"[A-Z ]+ \S+_rep\b", sql) else [sql]


def both_shards(name):
    first = f"SELECT * FROM {name}_rep WHERE shardNum() = "
    return f"CREATE OR REPLACE VIEW {name}_both AS {first} 1 UNION ALL {second(first)} 2"


def routed(sql):
    """The statements that stand for one."""
    if ON_CLUSTER.search(sql) and not sql.startswith("SELECT"):
        connection().query(f"SELECT formatQuerySingleLine({literal(sql)})")
        require("CLUSTER ON *.*")
        statements = on_each_shard(ON_CLUSTER.sub("", sql))
    elif (found := re.match(r"INSERT INTO (\S+)_dist ", sql)) and found[1] in sharding_keys:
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
                answer = run(session, statement, form[1] if form else "TabSeparated")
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
    (FOLDER / "users.xml").write_text(users())
    connection()
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
