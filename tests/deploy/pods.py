"""Runs a chart's pods as plain containers, since there is no node: their arguments, variables, user and Secrets."""

import re
from pathlib import Path
from typing import Any

from containers import LABEL, address, http, run


class Pod:
    def __init__(self, spec: Any, names: list[str], network: str, secrets: Path, folder: Path) -> None:
        """`secrets` has a folder for each Secret. `names` are those that DNS would give it."""
        (self.spec,), (volume,) = spec["containers"], spec["volumes"]
        (mount,) = self.spec["volumeMounts"]
        folder.mkdir()
        self.files = set()
        for source in volume["projected"]["sources"]:
            for item in source["secret"]["items"]:
                (folder / item["path"]).write_bytes((secrets / source["secret"]["name"] / item["key"]).read_bytes())
                self.files.add(item["path"])
        self.container = run(
            *("docker", "run", "--detach", LABEL, f"--network={network}", "--read-only", "--cap-drop=ALL"),
            f"--user={spec['securityContext']['runAsUser']}",
            f"--volume={folder}:{mount['mountPath']}:ro",
            *(f"--network-alias={name}" for name in names),
            *(f"--env={variable['name']}={variable['value']}" for variable in self.spec["env"]),
            self.spec["image"],
            *self.spec["args"],
        )

    def passes(self, probe: str) -> bool:
        get = self.spec[probe]["httpGet"]
        (port,) = (port["containerPort"] for port in self.spec["ports"] if port["name"] == get["port"])
        host = address(self.container)
        assert host, "it has exited"
        return http(f"http://{host}:{port}{get['path']}") == 200

    def exec(self, line: str) -> str:
        return run("docker", "exec", self.container, "worldmesh", *line.split())

    def unread_variables(self) -> set[str]:
        """Those that neither its role nor the commands that are run beside it know. The program would ignore them."""
        helps = "".join(self.exec(f"{command} --help") for command in (self.spec["args"][0], "status", "audit"))
        given = {variable["name"] for variable in self.spec["env"] if variable["name"].startswith("WORLDMESH_")}
        return given - set(re.findall(r"WORLDMESH_\w+", helps))
