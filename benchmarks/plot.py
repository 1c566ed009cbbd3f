"""A bar chart as SVG."""

from html import escape

_LEFT, _BAR, _ROW = 190, 440, 22


def bars(values: dict[tuple[str, str], float], ours: str, title: str) -> str:
    """`values` are by group and then by name."""
    scale, parts, y, last_group = _BAR / max(values.values()), [], 22, ""
    parts.append(f'<text x="12" y="{y}" font-size="15" font-weight="bold">{escape(title)}</text>')
    for (group, name), value in values.items():
        if group != last_group:
            y, last_group = y + _ROW + 8, group
            parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(group)}</text>')
        y += _ROW
        width, colour = round(value * scale), "#2b6cd9" if name == ours else "#a0a8b3"
        parts += [
            f'<text x="24" y="{y}">{escape(name)}</text>',
            f'<rect x="{_LEFT}" y="{y - 13}" width="{width}" height="16" fill="{colour}"/>',
            f'<text x="{_LEFT + width + 6}" y="{y}">{value:,.0f}</text>',
        ]
    size = f'width="{_LEFT + _BAR + 70}" height="{y + 16}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
