"""The race as a picture: each engine's time, as a multiple of the first's."""

NAMES = {"duckdb": "DuckDB", "polars": "Polars", "spark": "Spark"}
ROW, LEFT, WIDTH = 17, 190, 400


def draw(times: dict[str, dict[str, float]]) -> str:
    longest = max(took / next(iter(engines.values())) for engines in times.values() for took in engines.values())
    shapes, top = [], 34
    for job, engines in times.items():
        shapes.append(f'<text x="10" y="{top + 12}" font-weight="bold">{job}</text>')
        for engine, took in engines.items():
            ratio = took / next(iter(engines.values()))
            length, colour = WIDTH * ratio / longest, "#1f5fd0" if engine == "mr" else "#aab2bf"
            label = f"{took:.1f} s" + (f", {ratio:.1f}x" if engine != "mr" else "")
            shapes.append(f'<text x="{LEFT - 8}" y="{top + 12}" text-anchor="end">{NAMES.get(engine, engine)}</text>'
                          f'<rect x="{LEFT}" y="{top + 1}" width="{length:.1f}" height="{ROW - 3}" fill="{colour}"/>'
                          f'<text x="{LEFT + length + 6:.1f}" y="{top + 12}">{label}</text>')
            top += ROW
        top += 10
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{top}" font-family="sans-serif" font-size="12">',
                      '<rect width="100%" height="100%" fill="white"/>',
                      '<text x="10" y="20">Time beside mr on the same job; shorter is faster</text>', *shapes, "</svg>\n"])
