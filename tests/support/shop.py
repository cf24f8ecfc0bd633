"""A made-up catalogue with attributes of every kind, large enough to have a prefilter."""

import csv
import functools
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np

import regionmatch as rm
from tests.support.crowds import archive, pictures, smooth
from tests.support.world import in_this_thread

PRODUCTS = 900


def _product(number):
    """`tone` follows the picture's colour, and the rest is random. Some values are absent."""
    random = np.random.default_rng(number)
    red, _, blue = np.asarray(smooth(number)).mean(axis=(0, 1))
    attributes = {
        "gender": str(random.choice(["Men", "Women", "Boys"], p=[0.6, 0.39, 0.01])),
        "type": str(random.choice(["Shirts", "Tops", "=HYPERLINK(1)", 'Café; "x", <b>'])),
        "tone": "warm" if red > blue else "cold",
        "year": int(random.integers(2010, 2016)) if number % 7 else None,
        "price": round(float(random.uniform(1, 99)), 2),
        "added": date(2023, 12, 1) + timedelta(int(random.integers(90))) if number % 5 else None,
        "in stock": bool(number % 3) if number % 11 else None,
        "sku": f"{number:04}",
        "size<=": str(random.choice(["S", "s", "M"])),
        "rank": number,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def make_shop(folder, numbers, without=(), **options):
    """A store of some products, and their attributes by id."""
    products = {f"{it:05}": {name: v for name, v in _product(it).items() if name not in without} for it in numbers}
    folder.mkdir(exist_ok=True)
    with open(folder / "products.csv", "w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, ["id", *(name for name in _product(1) if name not in without)])
        table.writeheader()
        table.writerows({"id": id} | attributes for id, attributes in products.items())
    source = archive(folder / "images.tar", pictures(smooth, numbers))
    with in_this_thread(400):
        rm.build(source, folder / "store", attributes=folder / "products.csv", progress=False, **options)
    return SimpleNamespace(store=folder / "store", products=products, source=source)


_made_once = functools.cache(make_shop)


def shared_shop(tmp_path_factory):
    """The session's catalogue. Tests must not change it."""
    return _made_once(tmp_path_factory.getbasetemp() / "the-shop", range(PRODUCTS))
