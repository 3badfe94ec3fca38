"""The real firmware and the real gateway, joined on virtual time, with every fault on demand."""
