"""Streams a query to standard output, in a process of its own.

The driver takes the interpreter's lock once for each row, so beside any busy thread an extract would crawl.
The request comes on standard input, which keeps the password off the command line.
"""

import json
import os
import sys

import psycopg2


def main() -> None:
    request = json.load(sys.stdin)
    try:
        with (
            psycopg2.connect(**request["options"]).cursor() as cursor,
            os.fdopen(sys.stdout.fileno(), "wb", buffering=1 << 18) as out,
        ):
            cursor.execute(request["setup"])
            cursor.copy_expert(f"COPY ({request['select']}) TO STDOUT (FORMAT binary)", out)
    except psycopg2.Error as error:
        sys.exit(f"{error.pgcode}:{(error.diag.message_primary or str(error)).splitlines()[0]}")


if __name__ == "__main__":
    main()
