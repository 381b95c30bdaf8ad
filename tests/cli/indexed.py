"""A log for the tests of the index of runs, whose records are numbered and timed as an agent's."""

from logbook import Log

SECOND = 10**9
# 2026-01-01T00:00:00Z
EPOCH = 1767225600 * SECOND


class RunLog(Log):
    """Each record comes a second after the last."""

    def __init__(self, state, *args, now=EPOCH, **options):
        super().__init__(state, *args, **options)
        self.now = now

    def add(self, sandbox_id="", **fields):
        self.now += SECOND
        live = self.live.get(sandbox_id)
        if live:
            live.sandbox_seq += 1
        place = live.sandbox_seq if live else bool(sandbox_id)
        return super().add(sandbox_id, **{"time": self.now, "sandbox_seq": place, **fields})

    def start(self, name, labels=(), variables=(), action="start", **fields):
        def pairs(values):
            return [{"key": key, "value": value if isinstance(value, bytes) else value.encode()}
                    for key, value in dict(values).items()]

        start = {"policy_name": "eval", "mode": "enforce", "host": self.host,
                 "labels": pairs(labels), "vars": pairs(variables), **fields}
        event = self.add(name, type="sandbox", action=action, sandbox=name, start=start)
        self.live.setdefault(name, self.pb.LiveSandbox(start=event, totals={}, sandbox_seq=1))
        self.index.started.append(name)
        return name

    def end(self, name, cause="exited", status=0):
        self.add(name, type="sandbox", action="end", end={"cause": cause, "status": status})
        del self.live[name]

    def execute(self, name, program):
        self.decide(name, program, "ALLOWED", type="exec", action="exec")

    def run(self, name, denied=(), programs=(), cause="exited", status=0, **start):
        self.start(name, **start)
        for program in programs:
            self.execute(name, program)
        for target in denied:
            self.decide(name, target)
        self.end(name, cause, status)

    def drop(self, number):
        """As retention does."""
        for path in self.path(number).parent.glob(f"{number:010}.log*"):
            path.unlink()
