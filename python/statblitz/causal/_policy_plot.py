"""A policy tree as boxes and branches."""

import textwrap
from typing import TYPE_CHECKING, Any

from statblitz._base.display import one_line
from statblitz._base.plotting import get_axes
from statblitz.causal._rules import Branch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The characters that fit across the figure, and the lines that fit in a box.
_WIDTH, _LINES = 96, 5
_COLOURS = "#b3cde3", "#fed9a6", "#ccebc5", "#fbb4ae", "#decbe4", "#e5d8bd"


def draw_tree(
    tree: Branch, questions: list[str], leaves: list[tuple[Any, int, float]], ax: "Axes | None"
) -> "Axes":
    """``questions`` are in preorder, and a leaf has its arm's name and number, and its share of the rows."""
    axes, asked = get_axes(ax), iter(questions)

    def box(x: float, y: float, text: object, room: float, colour: Any, footer: str = "") -> None:
        lines = textwrap.wrap(
            one_line(text), max(int(0.8 * room * _WIDTH), 9), max_lines=_LINES, placeholder=" ..."
        )
        frame = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "0.4"}
        style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small", "parse_math": False}
        axes.text(x, y, "\n".join(lines) + footer, bbox=frame, **style)

    def draw(node: Branch, depth: int) -> tuple[float, float]:
        """Returns the middle of the node, and the share of the width that its leaves take."""
        if node.split is None:
            name, arm, share = leaves[node.leaf]
            x, room = (node.leaf + 0.5) / len(leaves), 1 / len(leaves)
            box(
                x,
                -depth,
                name,
                room,
                _COLOURS[(arm - 1) % len(_COLOURS)] if arm else "0.93",
                f"\n{share:.0%}",
            )
            return x, room
        question = next(asked)
        (left, left_room), (right, right_room) = (draw(child, depth + 1) for child in node.children)
        x = (left + right) / 2
        for end, answer in ((left, "yes"), (right, "no")):
            axes.plot([x, end, end], [-depth, -depth - 0.45, -depth - 1], color="0.4", linewidth=0.8)
            axes.annotate(answer, (end, -depth - 0.55), (3, 0), textcoords="offset points", fontsize="small")
        box(x, -depth, question, left_room + right_room, "white")
        return x, left_room + right_room

    draw(tree, 0)
    axes.set(xlim=(0, 1), ylim=(-tree.depth - 0.4, 0.4))
    axes.set_axis_off()
    return axes
