"""Draws lamina's speed relative to the best peer as SVG."""

import math
from collections.abc import Sequence

from tools.bench.runners import RUNNERS
from tools.bench.speed import Comparison

# Middle tones show on white and on black. A media query would follow the system, not the page.
_INK, _WIN, _LOSS = "#757d87", "#2f81d6", "#d9701f"
_TITLE = "Speed of lamina relative to the best peer"
_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 680, 130, 510, 40, 26


def _label(x: float, y: float, text: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" font-weight="{weight}">{text}</text>'


def chart(comparisons: Sequence[Comparison]) -> str | None:
    """Bars start at 1 on a logarithmic axis, so a loss is as long as an equal win."""
    rows = [
        (comparison.workload, ratio, RUNNERS[peer].title)
        for comparison in comparisons
        if (ratio := comparison.speedup_over_best_peer()) and (peer := comparison.best_peer())
    ]
    if not rows:
        return None
    doublings = [math.log2(ratio) for _, ratio, _ in rows]
    low, high = math.floor(min(-1, *doublings)), math.ceil(max(1, *doublings))
    bottom = _TOP + _ROW * len(rows)

    def x_of(doubling: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (doubling - low) / (high - low)

    parts = [f"<title>{_TITLE}</title>", _label(_WIDTH / 2, 20, _TITLE, "middle", "bold")]
    for tick in range(low, high + 1):
        line = f"M{x_of(tick):.0f} {_TOP}V{bottom}"
        parts.append(f'<path d="{line}" stroke="{_INK}" opacity="{0.25 if tick else 1}"/>')
        parts.append(_label(x_of(tick), bottom + 18, f"{2.0**tick:g}&#215;", "middle"))
    for index, (workload, ratio, peer) in enumerate(rows):
        top = _TOP + _ROW * index + 5
        start, end = sorted((x_of(0), x_of(doublings[index])))
        parts += [
            _label(_LEFT - 12, top + 12, workload, "end"),
            f'<rect x="{start:.1f}" y="{top}" width="{end - start:.1f}" height="16"'
            f' fill="{_WIN if ratio >= 1 else _LOSS}"/>',
            _label(_RIGHT + 54, top + 12, f"{ratio:.2f}&#215;", "end", "bold"),
            _label(_RIGHT + 62, top + 12, peer),
        ]
    size = f'width="{_WIDTH}" height="{bottom + 28}" viewBox="0 0 {_WIDTH} {bottom + 28}"'
    style = f'font-family="sans-serif" font-size="13" fill="{_INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])
