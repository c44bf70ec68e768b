"""Host names, which one job may write with a domain and another without."""

from __future__ import annotations


def short(host: str) -> str:
    """Without its domain. An IP address, or a name that is made of one, has none."""
    labels = host.lower().rstrip(".").split(".")
    is_address = ":" in host or labels[0].isdigit() or labels[-1].isdigit()
    return (".".join(labels) or host) if is_address or not labels[0] else labels[0]
