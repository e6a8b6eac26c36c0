"""A frozen document as HTML that runs and loads nothing. Import it on first use."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup
from mdit_py_plugins.anchors.index import slugify, unique_slug
from mdit_py_plugins.dollarmath import dollarmath_plugin

_MATHS = ("math_inline", "math_inline_double", "math_block")
# Square brackets must end their line, as `\[1\] Smith` is how Markdown escapes a citation.
_BRACKETED = {
    "math_inline": re.compile(r"\\\(((?:(?!\\\().)+?)\\\)", re.DOTALL),
    "math_inline_double": re.compile(r"\\\[((?:[^\\]|\\[^][])+)\\\](?=[.,;]? *(\n|$))", re.DOTALL),
}
_ELSEWHERE = re.compile(r"(https?://|mailto:)", re.IGNORECASE)


class Rendered(NamedTuple):
    html: Markup
    sections: dict[str, str]
    has_maths: bool


@lru_cache(32)
def render(text: str) -> Rendered:
    """Leaves out a first heading of the top level, which is the title of the page."""
    tokens = _MARKDOWN.parse(text)
    if tokens and tokens[0].tag == "h1":
        tokens = tokens[3:]
    sections: dict[str, str] = {}
    slugs: set[str] = set()
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in following.children or ())
            # The prefix keeps a heading from taking the id of one of the page's own elements.
            token.attrs["id"] = anchor = f"plan-{unique_slug(slugify(title), slugs)}"
            if token.tag in ("h1", "h2"):
                sections[anchor] = title
        elif alignment := token.attrs.pop("style", None):  # the policy allows no inline style
            token.attrs["class"] = str(alignment).removeprefix("text-align:")
    html = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    return Rendered(Markup(html), sections, '<span class="maths' in html)


def _bracketed(state: StateInline, silent: bool) -> bool:
    """The texmath plugin reads these too, but drops the words that follow a closing bracket."""
    for kind, pattern in _BRACKETED.items():
        if match := pattern.match(state.src, state.pos, state.posMax):
            if not silent:
                state.push(kind, "math", 0).content = match[1]
            state.pos = match.end()
            return True
    return False


def _maths(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """The browser typesets it. Until then, the source shows."""
    token = tokens[index]
    kind = "maths" if token.type == "math_inline" else "maths display"
    return str(Markup('<span class="{}">{}</span>').format(kind, token.content.strip()))


def _image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """An image is not frozen, and fetching it would tell another site who reads the plan."""
    token = tokens[index]
    note = Markup('<span class="muted">[image: {} <code>{}</code>]</span>')
    return str(note.format(token.content, token.attrs["src"]))


def _link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    target = str(tokens[index].attrs["href"])
    if target.startswith("#"):
        return str(Markup('<a href="#plan-{}">').format(target[1:]))
    # A path in the repository leads nowhere here.
    attribute = "href" if _ELSEWHERE.match(target) else "title"
    return str(Markup('<a {}="{}" rel="noreferrer nofollow">').format(attribute, target))


# This preset shows raw HTML as text. "$5 and $10" is not mathematics.
_MARKDOWN = MarkdownIt("js-default").use(
    dollarmath_plugin,
    allow_labels=False,
    allow_space=False,
    allow_digits=False,
    double_inline=True,
)
_MARKDOWN.inline.ruler.before("escape", "bracketed_maths", _bracketed)
for _name, _rule in {**dict.fromkeys(_MATHS, _maths), "image": _image, "link_open": _link}.items():
    _MARKDOWN.add_render_rule(_name, _rule)
