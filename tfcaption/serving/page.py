"""The front page, and the data of its cards. It shares the HTML report's styles and drawing."""

from typing import TYPE_CHECKING

import jinja2

from tfcaption.outputs.records import Record, create_record
from tfcaption.plots.report import encode_thumbnail, serialize_attention, split_caption

if TYPE_CHECKING:
    from tfcaption.captioner import Captioner
    from tfcaption.inference.caption import Caption


def render_page(captioner: Captioner) -> str:
    """Return the page, which loads nothing but the answers to its own uploads."""
    loaders = [jinja2.PackageLoader(f"tfcaption.{name}") for name in ("serving", "plots")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("page.html").render(
        paper=captioner.recipe.paper,
        language=captioner.language,
        vocabulary_size=len(captioner.vocabulary.words),
        accepts_keywords="keywords" in captioner.bundles[0].encoder.accepted_inputs,
    )


def format_card(caption: Caption) -> Record:
    """Return a caption's record, with its thumbnail, word spacing and attention weights."""
    source, width, height = encode_thumbnail(caption.image)
    return create_record(caption) | {
        "thumbnail": {"source": source, "width": width, "height": height},
        "pieces": split_caption(caption.text, caption.words),
        "weights": serialize_attention(caption.explanation),
        "attributes": caption.explanation.attributes,
    }
