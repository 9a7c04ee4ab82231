"""The three MONK's problems (Thrun et al. 1991; J. Wnek, UCI Machine Learning Repository, CC BY 4.0).

Labels follow from the published concepts. The training rows and MONK-3's flipped labels are those of the copy of the
UCI files in Orange 2.7.8. Rows count from 1 through the 432 attribute combinations, last attribute fastest.
"""

import numpy as np

from ddenn.data.dataset import Dataset, seen_in_training
from ddenn.data.encoder import CategoryColumn, Encoder
from ddenn.data.options import LEVELS, DataOptions
from ddenn.data.rows import Rows
from ddenn.data.split import training_rows, validation_origin

_VALUES = {"a1": 3, "a2": 3, "a3": 2, "a4": 3, "a5": 4, "a6": 2}
_TRAINING_ROWS = {
    "monk1": """
        5 6 19 22 27 28 37 39 42 50 51 53 56 57 61 62 64 67 72 76 86 87 88 92 93 94 99 103 107 111 114 116 117 119 120
        124 130 132 134 135 136 137 139 143 144 149 150 153 154 156 157 159 160 167 172 173 176 181 184 188 191 195
        196 197 206 209 210 212 214 216 217 222 223 224 227 239 241 249 253 258 261 264 270 273 274 275 286 289 290
        297 300 308 313 316 324 326 332 337 344 346 352 361 362 366 377 379 383 385 387 392 398 400 402 403 404 408
        409 414 415 416 426 428 430 432
    """,
    "monk2": """
        4 7 9 10 11 13 15 19 23 25 26 37 39 40 42 44 50 58 60 61 62 63 65 66 68 69 70 71 72 75 79 85 87 89 90 93 94 95
        96 98 100 101 102 107 108 110 111 116 117 120 125 126 127 130 134 136 139 145 148 149 156 162 164 166 167 169
        172 175 179 184 185 186 188 190 192 197 200 201 205 213 214 215 217 220 222 223 224 225 228 229 233 235 236
        240 241 242 246 249 253 254 256 258 259 263 266 267 269 272 273 275 278 285 286 288 295 298 300 302 303 304
        305 306 308 310 313 316 317 318 319 320 323 330 331 332 336 338 340 341 342 346 347 353 355 357 358 361 364
        365 366 369 371 372 374 377 382 384 385 387 389 390 398 409 417 419 421 422 425 427 432
    """,
    "monk3": """
        2 3 4 5 7 9 12 16 28 32 36 39 40 41 42 45 46 53 59 60 61 65 66 67 68 70 71 77 80 81 83 84 89 91 92 99 103 110
        111 113 117 121 122 123 128 134 136 143 145 146 151 152 153 154 164 166 167 172 183 186 198 200 202 203 209
        212 213 214 216 220 226 229 230 239 245 249 251 252 254 261 266 268 271 277 280 281 283 288 289 291 293 304
        306 312 315 326 328 329 340 343 349 354 364 366 370 377 382 383 390 391 400 401 403 404 407 409 410 420 422
        425 430 432
    """,
}
_FLIPPED_ROWS = {"monk3": (5, 61, 203, 213, 214, 391)}


def attributes() -> np.ndarray:
    """All 432 combinations of a1 to a6, whose values count from 1."""
    return np.indices(tuple(_VALUES.values())).reshape(len(_VALUES), -1).T + 1


def _concept(problem: str, rows: np.ndarray) -> np.ndarray:
    a1, a2, _, a4, a5, _ = rows.T
    if problem == "monk1":
        return (a1 == a2) | (a5 == 1)
    if problem == "monk2":
        return (rows == 1).sum(axis=1) == 2
    return (a5 == 3) & (a4 == 1) | (a5 != 4) & (a2 != 3)


def load_monk(problem: str, options: DataOptions, *, integer: bool, seed: int, raw: bool = False) -> Dataset:
    columns = tuple(CategoryColumn(name, tuple("1234"[:count])) for name, count in _VALUES.items())
    encoder = Encoder("class", ("0", "1"), LEVELS if integer and not raw else None, columns, raw=raw)
    x = encoder.encode(dict(zip(_VALUES, attributes().T - 1, strict=True)))
    y = _concept(problem, attributes()).astype(np.int64)

    numbers = np.array(_TRAINING_ROWS[problem].split(), np.int64)
    known_x, known_y = x[numbers - 1], y[numbers - 1] ^ np.isin(numbers, _FLIPPED_ROWS.get(problem, ()))
    train, validation = training_rows(Rows(known_x, known_y), options, seed)
    origin = "the 432 attribute combinations"
    if validation is not None:
        x, y, origin = validation.x, validation.y, validation_origin(options)
    return Dataset(problem, train.x, train.y, x, y, encoder, (), origin, seen_in_training([train.x], [x]))
