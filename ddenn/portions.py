"""Even shares of a number of things, such as variables among subswarms or rows among ranks."""


def portion(count: int, index: int, of: int) -> slice:
    """Stretch `index` when `count` things are cut into `of` stretches, the first ones longer by one if need be."""
    size, longer = divmod(count, of)
    return slice(index * size + min(index, longer), (index + 1) * size + min(index + 1, longer))
