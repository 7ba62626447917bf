"""Shapes into pixels, and pictures into a GIF."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from envs_jax import InputError
from envs_jax.shapes import INK, Disc, Line, Polygon, Shape

WIDTH, HEIGHT = 480, 300  # the most that a picture takes, in pixels
_MARGIN, _CAPTION, _NARROWEST = 10, 24, 240
_FINE = 3  # Pillow draws hard edges, so it draws this much larger.
_LAST_PAUSE = 1.0


class Outline(NamedTuple):
    """Any shape, in one form."""

    points: np.ndarray  # float[points, 2]
    reach: float  # how far the paint goes around the path through them
    color: str
    filled: bool


def outline(shape: Shape) -> Outline:
    """Refuse what is no proper shape."""
    if not isinstance(shape, Shape):
        raise InputError(f"draw must return a list of envs_jax.shapes, not of {shape!r:.100}")
    try:
        ImageColor.getrgb(shape.color)
        points = np.array([shape.center] if isinstance(shape, Disc) else shape.points, float)
        reach = 0.0 if isinstance(shape, Polygon) else float(cast(float, shape[1]))
        fits = points.shape[1:] == (2,) and np.isfinite(points).all() and 0 <= reach < np.inf
    except (AttributeError, TypeError, ValueError):
        fits = False
    if not fits or (isinstance(shape, Polygon) and len(points) < 3):
        raise InputError(f"a shape needs finite (x, y), a size and a colour, unlike {shape!r:.200}")
    reach = reach / 2 if isinstance(shape, Line) else reach
    return Outline(points, reach, shape.color, isinstance(shape, Polygon))


def paint(scenes: Sequence[Sequence[Outline]]) -> Iterator[Image.Image]:
    """Paint each scene, in one view that holds them all."""
    shapes = [shape for scene in scenes for shape in scene]
    corners = np.concatenate([s.points + side for s in shapes for side in (-s.reach, s.reach)])
    low, high = corners.min(0), corners.max(0)
    scale = 1 / max(*(high - low) / (np.array([WIDTH, HEIGHT]) - 2 * _MARGIN), 1e-30)
    size = np.round((high - low) * scale).astype(int) + 2 * _MARGIN
    for scene in scenes:
        picture = Image.new("RGB", (size * _FINE).tolist(), "white")
        pen = ImageDraw.Draw(picture)
        for points, reach, color, filled in scene:
            pixels = (((points - (low + high) / 2) * (scale, -scale) + size / 2) * _FINE).tolist()
            if filled:
                pen.polygon(pixels, color)
                continue
            width = max(round(2 * reach * scale * _FINE), 1)
            pen.line(pixels, color, width)
            for point in pixels:
                pen.circle(point, (width - 1) / 2, color)
        yield picture.reduce(_FINE)


def shrunk(pixels: np.ndarray) -> Image.Image:
    """Return uint8[rows, columns, 3] as a picture of a size that suits a GIF."""
    if np.shape(pixels)[2:] not in [(3,), (4,)]:
        raise InputError(f"render must return an array of RGB pixels, not {pixels!r:.100}")
    picture = Image.fromarray(np.asarray(pixels, np.uint8)).convert("RGB")
    picture.thumbnail((WIDTH, HEIGHT), Image.Resampling.BOX)
    return picture


def gif(pictures: Sequence[Image.Image], captions: Sequence[str], seconds: float) -> bytes:
    """Return a loop that shows each picture and caption for that long, and the last longer."""
    font, frames = ImageFont.load_default(13), []
    width, height = max(pictures[0].width, _NARROWEST), pictures[0].height + _CAPTION
    for picture, caption in zip(pictures, captions, strict=True):
        frames.append(frame := Image.new("RGB", (width, height), "white"))
        frame.paste(picture, ((width - picture.width) // 2, _CAPTION))
        ImageDraw.Draw(frame).text((_MARGIN, 7), caption, INK, font)
    # With one palette, a frame stores only what has changed.
    samples = np.concatenate([frames[i] for i in np.linspace(0, len(frames) - 1, 4, dtype=int)])
    palette = Image.fromarray(samples).quantize(128, Image.Quantize.MAXCOVERAGE)
    colors = np.reshape(palette.getpalette() or [], (-1, 3))
    colors[colors.min(1) >= 248] = 255  # The background must match a white page.
    palette.putpalette(colors.ravel().tolist())
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    pauses = [round(1000 * seconds, -1)] * len(rest) + [1000 * _LAST_PAUSE]
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
    return file.getvalue()
