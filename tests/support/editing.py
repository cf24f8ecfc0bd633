"""Ten everyday edits of a photo, each made in several of the ways that people and programs make it."""

import io
from collections.abc import Callable
from importlib.resources import files
from random import Random

from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

WORDS = "the a when you our new day out with friends best trip ever look at this share more photo today sale".split()  # noqa: SIM905
BICUBIC = Image.Resampling.BICUBIC


def sample(name: str) -> Image.Image:
    """One of the photos that come with scikit-image, at most 320 pixels long."""
    return ImageOps.contain(Image.open(str(files("skimage") / "data" / name)).convert("RGB"), (320, 320))


def words(random: Random, count: int) -> str:
    return " ".join(random.choices(WORDS, k=count))


def colour(random: Random) -> tuple[int, ...]:
    return random.choice([(255, 255, 255), (0, 0, 0), tuple(random.choices(range(256), k=3))])


def crop(photo: Image.Image, random: Random, share: float) -> Image.Image:
    """Anywhere. One in three is enlarged to the photo's size again."""
    width, height = round(photo.width * share), round(photo.height * share)
    left, top = random.randint(0, photo.width - width), random.randint(0, photo.height - height)
    part = photo.crop((left, top, left + width, top + height))
    return part.resize(photo.size, BICUBIC) if random.random() < 1 / 3 else part


def tilt(photo: Image.Image, random: Random) -> Image.Image:
    fill = random.choice(["black", "white"])
    return photo.rotate(random.choice([-10, 10]), BICUBIC, expand=random.random() < 0.5, fillcolor=fill)


def border(photo: Image.Image, random: Random) -> Image.Image:
    width, height = photo.width // 8, photo.height // 8
    return ImageOps.expand(photo, random.choice([(width, height), width, height]), colour(random))


def caption(photo: Image.Image, random: Random) -> Image.Image:
    """Over the lowest 15%: on a bar, on a see-through bar, or in outlined letters."""
    photo, (width, height) = photo.copy(), photo.size
    draw, opacity = ImageDraw.Draw(photo, "RGBA"), random.choice([255, 255, 150, 0])
    bar, ink = random.choice([((0, 0, 0), "white"), ((255, 255, 255), "black"), ((190, 20, 30), "yellow")])
    draw.rectangle((0, round(height * 0.85), width, height), (*bar, opacity))
    font, outline = ImageFont.load_default(max(8, height // 11)), 0 if opacity else max(1, height // 128)
    text = words(random, 4).upper()
    draw.text((width / 2, height * 0.925), text, ink, font, "mm", stroke_width=outline, stroke_fill=bar)
    return photo


def screenshot(photo: Image.Image, random: Random) -> Image.Image:
    """A phone's screen, light or dark, with a title bar, an avatar, and lines of text round the photo."""
    width, height = random.choice([(540, 1170), (750, 1334), (720, 1600)])
    paper, ink = random.choice([("white", "#222"), ("#f2f2f7", "black"), ("#121212", "#ddd")])
    page = Image.new("RGB", (width, height), paper)
    draw, font, line = ImageDraw.Draw(page), ImageFont.load_default(width // 26), width // 18
    shown = ImageOps.contain(photo, (round(width * random.choice([1, 0.92, 0.75])), height // 2), BICUBIC)
    top = random.randint(5 * line, height - shown.height - 4 * line)
    draw.rectangle((0, 0, width, 3 * line), colour(random))
    draw.text((line, line), "9:41    " + words(random, 2), "grey", font)
    for y in range(4 * line, height - 3 * line, line):
        if not top - 2.5 * line < y < top + shown.height + line // 4 and random.random() < 0.8:
            draw.text((line // 2, y), words(random, random.randint(3, 10)), ink, font)
    draw.ellipse((line // 2, top - 1.4 * line, 1.6 * line, top - 0.3 * line), colour(random))
    draw.rectangle((0, height - 2 * line, width, height), random.choice([paper, "#888"]))
    page.paste(shown, ((width - shown.width) // 2, top))
    return page


EDITS: dict[str, tuple[str, Callable[[Image.Image, Random], Image.Image]]] = {
    "crop-70": ("cropped", lambda photo, random: crop(photo, random, 0.7)),
    "crop-50": ("cropped", lambda photo, random: crop(photo, random, 0.5)),
    "mirror": ("mirrored", lambda photo, _: ImageOps.mirror(photo)),
    "quarter-turn": ("turned", lambda photo, random: photo.rotate(random.choice([90, 270]), expand=True)),
    "tilt": ("turned", tilt),
    "border": ("framed", border),
    "caption": ("captioned", caption),
    "grey": ("recoloured", lambda photo, _: photo.convert("L")),
    "contrast": ("recoloured", lambda photo, _: ImageEnhance.Contrast(photo).enhance(1.4)),
    "screenshot": ("screenshot", screenshot),
}
"""For each kind, the word that should name it, and the function that makes it."""


def jpeg(picture: Image.Image, quality: int = 75) -> bytes:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return buffer.getvalue()


def edited(photo: Image.Image, kind: str, seed: object = 0) -> bytes:
    """One kind of edit of a photo, as a JPEG at quality 75."""
    return jpeg(EDITS[kind][1](photo.convert("RGB"), Random(f"{kind} {seed}")))
