"""Questions about a dependency graph, given as each node's dependencies. Nothing here recurses."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

Edges: TypeAlias = Mapping[str, Collection[str]]
_PRODUCERS_PER_PASS = 4096


def layers_of(edges: Edges) -> list[list[str]]:
    """Each node sits one layer after its last dependency, in file order. Nodes in or after a cycle are left out."""
    waiting = {node: len(dependencies) for node, dependencies in edges.items()}
    dependants: dict[str, list[str]] = {}
    for node, dependencies in edges.items():
        for dependency in dependencies:
            dependants.setdefault(dependency, []).append(node)
    position = {node: index for index, node in enumerate(edges)}
    layers, layer = [], [node for node, count in waiting.items() if not count]
    while layer:
        layers.append(layer)
        layer = []
        for node in layers[-1]:
            for dependant in dependants.get(node, ()):
                waiting[dependant] -= 1
                if not waiting[dependant]:
                    layer.append(dependant)
        layer.sort(key=position.__getitem__)
    return layers


def sinks_of(edges: Edges) -> tuple[str, ...]:
    needed = {dependency for dependencies in edges.values() for dependency in dependencies}
    return tuple(node for node in edges if node not in needed)


def cycles_in(edges: Edges) -> Iterator[list[str]]:
    """Cycles that share no node. In each, a node depends on the next, and the last on the first."""
    done: set[str] = set()
    for start in edges:
        trail = {start: 0}
        stack = [] if start in done else [(start, iter(edges[start]))]
        blamed_below = 0
        while stack:
            node, dependencies = stack[-1]
            dependency = next(dependencies, None)
            if dependency is None:
                done.add(node)
                del trail[node]
                stack.pop()
                blamed_below = min(blamed_below, len(stack))
            elif dependency in trail:
                if trail[dependency] >= blamed_below:
                    yield [member for member, _ in stack[trail[dependency] :]]
                    blamed_below = len(stack)
            elif dependency not in done:
                trail[dependency] = len(stack)
                stack.append((dependency, iter(edges[dependency])))


def not_upstream(edges: Edges, order: Sequence[str], pairs: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """The (reader, producer) pairs whose reader does not depend on the producer, however indirectly.

    One pass down the graph carries a bit for each producer. Taking them in batches keeps the memory linear.
    """
    producers = list(dict.fromkeys(producer for _, producer in pairs))
    missing = set()
    for start in range(0, len(producers), _PRODUCERS_PER_PASS):
        bits = {node: 1 << index for index, node in enumerate(producers[start : start + _PRODUCERS_PER_PASS])}
        reached: dict[str, int] = {}
        for node in order:
            mask = bits.get(node, 0)
            for dependency in edges[node]:
                mask |= reached[dependency]
            reached[node] = mask
        for reader, producer in pairs:
            if producer in bits and reader in reached and (reader == producer or not reached[reader] & bits[producer]):
                missing.add((reader, producer))
    return missing


def upstream_of(edges: Edges, node: str) -> list[str]:
    found = list(edges[node])
    seen = set(found)
    for each in found:
        fresh = [dependency for dependency in edges[each] if dependency not in seen]
        seen.update(fresh)
        found += fresh
    return found
