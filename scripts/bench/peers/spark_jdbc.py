#!/usr/bin/env python3
"""Spark's JDBC source and sink, with four connections and batches: spark_jdbc.py URL ROWS import|export FOLDER."""

import os
import subprocess
import sys
from pathlib import Path

from pyspark.sql import SparkSession

url, rows, verb, folder = sys.argv[1:]
services = Path(__file__).parent / "../../services/services"
jars = subprocess.check_output([services, "fetch", "jdbc"], text=True).strip()
builder = SparkSession.builder.master("local[*]").config("spark.driver.extraClassPath", f"{jars}/*")
spark = builder.config("spark.ui.enabled", "false").config("spark.driver.bindAddress", "127.0.0.1").getOrCreate()
is_postgres = "postgres" in url
url += "&reWriteBatchedInserts=true" if is_postgres else "&rewriteBatchedStatements=true"
options = {"password": os.environ["MR_DB_PASSWORD"], "fetchsize": "10000", "batchsize": "10000"}
options["driver"] = "org.postgresql.Driver" if is_postgres else "com.mysql.cj.jdbc.Driver"
if verb == "import":
    # Connector/J holds a whole result in memory, so its ranges are small.
    table = spark.read.jdbc(url, "source", "id", 1, int(rows), 4 if is_postgres else 40, properties=options)
    table.write.csv(folder, sep="\t")
else:
    schema = "id long, account int, amount decimal(12,2), name string, seen timestamp"
    spark.read.csv(folder, schema, sep="\t").coalesce(4).write.jdbc(url, "target", "append", options)
