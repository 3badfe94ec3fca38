"""The commands under their headings, each with its files in `commands/` and its summary.

`--help` needs only this list, and a command imports only its own, so both start quickly.
"""

HEADINGS = {
    "Everyday": {
        "flash": (
            "devices",
            "enrol a board on USB, and put the library and a program on it",
        ),
        "run": ("gateway", "run the gateway, until Ctrl-C"),
        "status": ("readings", "show devices and totals"),
        "query": ("readings", "print stored readings and other grains, oldest first"),
        "tail": ("readings", "print the last readings, and each new one as it is stored"),
        "get": ("readings", "print one grain"),
        "stats": ("stats", "sum up readings by day, place, device or type"),
        "device": (
            "devices device_life other_devices boards",
            "enrol, rename, move, replace, command, update and remove devices",
        ),
        "sensor": ("sensors", "say what a sensor is, and calibrate or discard its readings"),
        "undo": ("sensors", "take back a correction or an import, or list them"),
        "timezone": ("sensors", "show or set the time zone of today, yesterday and daily figures"),
        "demo": ("gateway", "run simulated boards and a gateway, in a scratch folder"),
    },
    "Files and other programs": {
        "import": (
            "files",
            "store a CSV, Parquet or InfluxDB file, a ROS 2 bag, or a file of grains",
        ),
        "export": (
            "files",
            "write grains to a file: .mg, .mgs, .mgb, .csv, .jsonl, .parquet, .lp or .mcap",
        ),
        "serve": ("serving", "serve the page and the HTTP API over a store, with no gateway"),
        "token": ("serving", "print the token that HTTP needs for changes, and from other hosts"),
        "mcp": ("mcp", "serve the memory's tools to a language model, over MCP on stdio"),
        "broker-login": (
            "serving",
            "print the embedded broker's login for other programs",
        ),
    },
    "Looking after the store": {
        "verify": ("files", "check that the store, an export or a signed grain is whole"),
        "backup": ("recovery", "make a checked copy of the store, even while the gateway runs"),
        "restore": ("recovery", "check a backup and put it in place"),
        "repair": ("recovery", "keep all that a damaged store still holds"),
        "retention": ("store", "remove old grains by rule"),
        "prune": ("store", "remove old readings for good, to free space"),
        "quarantine": ("store", "see and retry the readings that were refused"),
        "erase": ("store", "erase a person's grains for good, in backups too"),
        "preset": ("store", "show or set the store's privacy and record-keeping rules"),
        "audit": ("store", "print the audit chain, as lines of JSON"),
    },
    "Robots": {
        "goal": ("goals", "set, judge, change and delegate a robot's goals"),
        "rule": (
            "missions",
            "lay down safety rules, and list them, their limits and their breaches",
        ),
        "trace": ("missions", "show why something happened, back to the boards' own bytes"),
        "workflows": ("missions", "list the workflows in force"),
        "checkpoint": ("missions", "print the checkpoint that a robot would resume from, as JSON"),
        "capture": ("missions", "list the readings that were taken together, as one sync group"),
        "content": ("missions", "keep images, point clouds, meshes and audio"),
        "key": ("keys", "make signing keys, and show and trust identities"),
        "sign": ("keys", "sign a grain, given as JSON or bytes"),
    },
    "Hosts and fleets": {
        "install-service": ("host", "write a systemd unit and a udev rule for the gateway"),
        "doctor": ("host", "check ports, ModemManager, broker, clock and disk"),
        "sync": ("fleet", "exchange data with a hub, once"),
        "hub": ("fleet", "manage a fleet's hub, named with --data URL"),
    },
}
LISTED = {name: about for commands in HEADINGS.values() for name, about in commands.items()}
