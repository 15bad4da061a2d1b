"""Record a suite of captures, each in namespaces with no way out.

sudo .venv/bin/python benchmarks/detection/record.py kept_out FOLDER [NAME...]

The suites of recipes.toml run between two hosts. Those in sites/ build a small site.
"""

import argparse
import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flids.lab.sandbox import UNSHARE, WITH_PARENT

HERE = Path(__file__).resolve().parent
SITES = HERE / "sites"
CLIENT, SERVER = "10.0.0.1 fd00::1", "10.0.0.2 fd00::2"
SITE_ATTACKER, SITE_SERVERS = "10.0.0.66 fd00::66", "10.0.0.20 10.0.0.53 fd00::20"
LINK_LOCAL = "fe80::ff:fe00:42"
CROWD = re.compile(r'attack "\$\(echo lan\{(\d+)\.\.(\d+)')
SITE_PARTIES = {
    "arp_spoofing": (f"{SITE_ATTACKER} {LINK_LOCAL}", "10.0.0.20 10.0.0.102 fd00::20"),
    "mac_flood": ("", "10.0.0.0/24"),
    "dhcp_starvation": ("", "10.0.0.10"),
    "rogue_ra": (LINK_LOCAL, ""),
    "tunnel": ("172.16.0.66", "172.16.0.20"),
}
"""The attackers and victims of each kind for which they are not the usual ones."""
HONEST_SCENES = ("outage", "ordinary", "lookalike")
LONGEST_SECONDS = 40
AT_ONCE = 4

# Answers to forged sources end at the client. A second client address browses throughout.
SCRIPT = """
mount -t tmpfs none /run
ip netns add client
ip link add server address 02:00:00:00:00:02 type veth \
    peer name client address 02:00:00:00:00:01 netns client
ip link set lo up; ip link set server up; ip -n client link set client up
ip address add 10.0.0.2/16 dev server; ip address add fd00::2/64 dev server nodad
for last in $(seq 40); do ip address add 10.0.1.$last/32 dev server; done
ip route add 10.1.0.0/16 via 10.0.0.1; ip -n client route add blackhole 10.1.0.0/16
ip -n client address add 10.0.0.1/16 dev client; ip -n client address add 10.0.0.3/16 dev client
ip -n client address add fd00::1/64 dev client nodad
seq -f word%g 300 > words; mkdir backup
printf '%s\\n' 'reverse lookup = no' [backup] "path = $PWD/backup" 'read only = no' uid=0 > rsync
ssh-keygen -q -t ed25519 -N '' -f key; mkdir /run/sshd
printf '%s\\n' 'IdentityFile key' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' > ssh
printf '%s\\n' 'listener 1883' 'allow_anonymous true' > mqtt
{python} {servers} &
/usr/sbin/sshd -D -f /dev/null -h $PWD/key -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no \
    -o UsePAM=yes &
mosquitto -c mqtt & nuttcp -S -P 5000 & sockperf server -i 10.0.0.2 & ITGRecv &
sipp -nostdin -sn uas -i 10.0.0.2 -p 5070 > /dev/null & socat -u UDP6-RECV:5004 /dev/null &
iperf3 -s & iperf -s -u & rsync --daemon --no-detach --config rsync &
redis-server --bind 10.0.0.2 --protected-mode no --save '' &
dnsmasq -k -C /dev/null --no-resolv --no-hosts --address=/test/10.0.0.2 --pid-file= &
until curl -s http://10.0.0.2:8080/; do sleep 0.2; done
tcpdump -i server -s 128 -B 65536 -c 400000 -Z root -w {capture} & recorder=$!
ip netns exec client sh -c \
    'while sleep 0.3; do curl -s --interface 10.0.0.3 http://10.0.0.2/bytes/9000; done' &
sleep 2
ip netns exec client timeout {seconds} sh -c {command} > {log} 2>&1
sleep 1.5; kill -INT $recorder; wait $recorder
"""

SITE_SCRIPT = """
exec > {log} 2>&1
CAPTURE={capture} SITES={sites}
. "$SITES/network.sh"; . "$SITES/programs.sh"
eval {command}
finish
"""


def record(capture: Path, command: str, is_site: bool) -> bool:
    """Whether the script ran to its end."""
    values = {
        "python": sys.executable,
        "servers": HERE / "servers.py",
        "sites": SITES,
        "capture": capture,
        "log": capture.with_suffix(".log"),
        "seconds": LONGEST_SECONDS,
        "command": command,
    }
    shell, template = (("bash", "-ec"), SITE_SCRIPT) if is_site else (("sh", "-c"), SCRIPT)
    script = template.format(**{name: shlex.quote(str(value)) for name, value in values.items()})
    with tempfile.TemporaryDirectory() as scratch:
        sandboxed = [*WITH_PARENT, *UNSHARE, "--ipc", *shell, script]
        run = subprocess.run(
            sandboxed, cwd=scratch, capture_output=True, timeout=LONGEST_SECONDS * 10
        )
    print(f"{'FAILED' if run.returncode else 'recorded'} {capture.name}", flush=True)
    return not run.returncode


def truth(group: str, name: str, command: str, is_site: bool) -> list[str]:
    """The first line of a site's scene describes it."""
    if is_site:
        attackers = SITE_ATTACKER
        if crowd := CROWD.search(command):
            attackers = " ".join(f"10.0.0.{n}" for n in range(int(crowd[1]), int(crowd[2]) + 1))
        parties = SITE_PARTIES.get(group, (attackers, SITE_SERVERS))
        who = ("benign", "", "") if group in HONEST_SCENES else (group, *parties)
        return [f"{name}.pcap", *who, f"{group}: {command.splitlines()[0][2:]}"]
    attackers = "" if group == "benign" or name.endswith("_forged") else CLIENT
    victims = {"benign": "", "host_sweep": "10.0.1.0/24"}.get(group, SERVER)
    return [f"{name}.pcap", group, attackers, victims, command]


def main() -> None:
    sites = tomllib.loads("".join(file.read_text() for file in sorted(SITES.glob("*.toml"))))
    suites = tomllib.loads((HERE / "recipes.toml").read_text()) | sites
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="record only these again")
    arguments = parser.parse_args()
    if os.geteuid() != 0 or not shutil.which("tcpdump"):
        sys.exit("Recording needs root and the programs that the recipes name.")
    is_site = arguments.suite in sites
    rows = [
        (group, name, command)
        for group, recipes in suites[arguments.suite].items()
        for name, command in recipes.items()
    ]
    commands = {name: command for _, name, command in rows}
    if unknown := set(arguments.names) - set(commands):
        parser.error(f"{arguments.suite} has no recipe named {min(unknown)}")
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "truth.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "kind", "attackers", "victims", "origin"])
        table.writerows(truth(*row, is_site) for row in rows)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        runs = [
            pool.submit(record, folder / f"{name}.pcap", commands[name], is_site)
            for name in arguments.names or commands
        ]
    if not all(run.result() for run in runs):
        sys.exit(f"Some recordings failed: see their logs in {folder}.")


if __name__ == "__main__":
    main()
