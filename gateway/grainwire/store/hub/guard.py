"""A gateway's policies, over chains of supersession that several gateways have added to."""

from ..grains import Row
from ..guard import Guard


class HubGuard(Guard):
    def lineage(self, row: Row) -> list[Row]:
        """Gateways that are apart can close a loop, which one store never does."""
        seen = {row.grain.address}
        chain, earlier = [row], [row]
        while (address := chain[-1].state.superseded_by) and address not in seen:
            seen.add(address)
            chain += filter(None, [self._grains.find(address)])
        for member in earlier:
            for older in self._grains.superseded_by(member.grain.address):
                if older.grain.address not in seen:
                    seen.add(older.grain.address)
                    earlier.append(older)
        return earlier[:0:-1] + chain
