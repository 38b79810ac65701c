"""Installs a Jupyter kernel that runs this Python under gputally: python -m gputally.kernel"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from gputally.hook import NotCheckedError, find_command


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gputally.kernel", description=__doc__)
    parser.add_argument("--name", default="gputally", help="a kernel of this name is replaced")
    parser.add_argument("--prefix", help="install it for this environment, not for the user")
    parser.add_argument("options", nargs="*", help="for gputally, after --")
    arguments = parser.parse_args()
    try:
        import ipykernel  # noqa: F401
        from jupyter_client.kernelspec import KernelSpecManager

        command = [find_command(), "run", "--allow-unchecked", *arguments.options, "--"]
    except ImportError:
        sys.exit("the kernel needs ipykernel: pip install ipykernel")
    except NotCheckedError as error:
        sys.exit(str(error))
    kernel = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--ext", "gputally"]
    name = "Python (gputally)" if arguments.name == "gputally" else arguments.name
    with tempfile.TemporaryDirectory() as folder:
        spec = {"argv": command + kernel, "display_name": name, "language": "python"}
        Path(folder, "kernel.json").write_text(json.dumps(spec, indent=1))
        Path(folder).chmod(0o755)
        try:
            where = KernelSpecManager().install_kernel_spec(
                folder, arguments.name, not arguments.prefix, prefix=arguments.prefix
            )
        except (OSError, ValueError) as error:
            sys.exit(f"cannot install the kernel: {error}")
    print(f'Installed the kernel "{name}" in {where}')


if __name__ == "__main__":
    main()
