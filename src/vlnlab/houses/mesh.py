"""Generated houses as textured meshes, each with a file of its true labels."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor
from tqdm import tqdm

from vlnlab.core.files import digest, replacing, write_json
from vlnlab.houses.perception import CEILING_TOKEN, FIRST_PIECE, piece_tokens
from vlnlab.houses.plan import CEILING, COLOURS, GRID, ROOMS, House, draw_house

STOREY = CEILING + 0.2
_STAIR_WIDTH, _LANDING, _TREAD, _STEPS = 1.4, 1.5, 0.28, 8  # in each of the two flights
_TEXELS = 32  # along a texture, which covers a metre

Box = tuple[np.ndarray, int, int]  # corners [2, 3], the token that it shows, and its object or -1


def labels_file(mesh: Path) -> Path:
    return mesh.with_suffix(".labels.json")


def write_meshes(out: Path, count: int, seed: int = 0) -> None:
    """Every third house has two floors. One that exists is kept."""
    for index in tqdm(range(count), unit="house", delay=1):
        if not (file := out / f"house{seed}-{index:04d}.glb").exists():
            random = np.random.default_rng([seed, index])
            floors = [draw_house(random, stairs=index % 3 == 2)]
            floors += [draw_house(random, floors[0].lines, stairs=True)] if index % 3 == 2 else []
            write_mesh(file, floors)


def write_mesh(file: Path, floors: list[House]) -> None:
    import trimesh

    boxes = list(_stairwell(floors[0])) if len(floors) > 1 else []
    names: list[str] = []
    for level, house in enumerate(floors):
        boxes += [(box + [0, 0, level * STOREY], token, owner) for box, token, owner in _boxes(house, len(names))]
        names += [piece.name for piece in house.pieces]
    cube, scene = trimesh.creation.box(bounds=[[0, 0, 0], [1, 1, 1]]), trimesh.Scene()
    along = np.array([[1, 2], [0, 2], [0, 1]])[abs(cube.face_normals).argmax(1)]  # the axes within each face
    labels: dict[str, list[int] | list[str]] = {"objects": names}
    boxes.sort(key=lambda box: box[1])
    for token in dict.fromkeys(token for _, token, _ in boxes):
        corners = np.array([low + cube.triangles * (high - low) for (low, high), own, _ in boxes if own == token])
        places = np.take_along_axis(corners, along[None, :, None], 3).reshape(-1, 2)
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=_texture(token), metallicFactor=0)
        y_up = corners.reshape(-1, 3)[:, [0, 2, 1]] * [1, 1, -1]
        visual = trimesh.visual.TextureVisuals(places, material)
        scene.add_geometry(trimesh.Trimesh(y_up, np.arange(len(y_up)).reshape(-1, 3), visual=visual, process=False))
    labels["tokens"], labels["faces"] = (np.repeat([box[i] for box in boxes], len(cube.faces)).tolist() for i in (1, 2))
    write_json(labels_file(file), labels)
    with replacing(file) as scratch:
        scratch.write_bytes(scene.export(file_type="glb"))


def _boxes(house: House, first_object: int) -> Iterator[Box]:
    for (x, y), name in zip(product(range(GRID), repeat=2), house.rooms):
        room, plan = ROOMS.index(name), np.array([house.lines[[0, 1], [x, y]], house.lines[[0, 1], [x + 1, y + 1]]])
        yield np.column_stack([plan, [-0.1, 0]]), len(ROOMS) + room, -1
        yield np.column_stack([plan, [CEILING, CEILING + 0.1]]), CEILING_TOKEN, -1
        for wall in house.walls:  # each room has its own half of a wall
            half = np.column_stack([wall[:, :2].clip(*plan), wall[:, 2]])
            if (half[1] > half[0]).all():
                yield half, room, -1
    for number, (piece, token) in enumerate(zip(house.pieces, piece_tokens(house).tolist()), first_object):
        yield piece.box, token, number


def _stairwell(house: House) -> Iterator[Box]:
    """Outside the western door: a flight away from the house, a landing, and a flight back."""
    middle, rise, top = house.lines[1, 1:3].mean(), STOREY / (2 * _STEPS), STOREY + CEILING
    south, north, turn = middle - _STAIR_WIDTH, middle + _STAIR_WIDTH, -_LANDING - (_STEPS - 1) * _TREAD
    end, wall = turn - _LANDING, ROOMS.index("hall")
    floors = [[(-_LANDING, south, z - 0.1), (0, north, z)] for z in (0, STOREY)]
    floors.append([(end, south, 0), (turn, north, STOREY / 2)])
    for step in range(1, _STEPS):
        out, back = -_LANDING - step * _TREAD, turn + step * _TREAD
        floors.append([(out, south, 0), (out + _TREAD, middle, step * rise)])
        floors.append([(back - _TREAD, middle, 0), (back, north, STOREY / 2 + step * rise)])
    walls = [[(end, y - 0.05, 0), (0, y + 0.05, top)] for y in (south, north)] + [
        [(end - 0.1, south, 0), (end, north, top)]
    ]
    yield from ((np.array(box), len(ROOMS) + wall, -1) for box in floors)
    yield from ((np.array(box), wall, -1) for box in walls)
    yield np.array([(end, south, top), (0, north, top + 0.1)]), CEILING_TOKEN, -1


def _texture(token: int) -> Image.Image:
    """A piece has its colour, and its class's pattern. Walls are pale and floors dark, in their room's own hue."""
    kind, colour = divmod(token - FIRST_PIECE, len(COLOURS))
    hue, floor = 360 * (token % len(ROOMS)) // len(ROOMS), token >= len(ROOMS)
    name = COLOURS[colour] if kind >= 0 else f"hsl({hue}, 40%, {40 if floor else 78}%)"
    base = np.array(ImageColor.getrgb("whitesmoke" if token == CEILING_TOKEN else name)).clip(40, 225)
    across, down = np.random.default_rng(int(digest(kind if kind >= 0 else floor), 16)).integers(1, 5, 2)
    turns = np.arange(_TEXELS) * 2 * np.pi / _TEXELS
    pattern = np.sign(np.sin(across * turns + 0.1) * np.cos(down * turns[:, None] + 0.1)) * (25 if kind >= 0 else 5)
    return Image.fromarray((base + pattern[..., None]).astype(np.uint8))
