"""Runs cells in the installed kernel, and prints what each printed or raised."""

import json
import sys

from jupyter_client.manager import start_new_kernel

manager, client = start_new_kernel(kernel_name=sys.argv[1])
outputs = []


def collect(message):
    outputs[-1] += message["content"].get("text", "") + message["content"].get("evalue", "")


for cell in sys.argv[2:]:
    outputs.append("")
    client.execute_interactive(cell, output_hook=collect, timeout=120)
client.stop_channels()
manager.shutdown_kernel()
print(json.dumps(outputs))
