// A palette's shares. The address keeps each as the user set it, so one that had to give way comes back.

export const total = (palette) => palette.reduce((sum, [, percent]) => sum + percent, 0);

/** The [colour, percent] that are searched for: the colour moved last keeps its share, and the others shrink to fit. */
export function fitted({ palette = [], moved = 0 }) {
  if (total(palette) <= 100) return palette;
  const [at, others] = [Math.min(moved, palette.length - 1), palette.length - 1];
  const own = Math.min(palette[at][1], 100 - others);
  const scale = Math.min(1, (100 - own - others) / (total(palette) - palette[at][1] - others || 1));
  return palette.map(([colour, percent], place) => [colour, place === at ? own : 1 + Math.floor((percent - 1) * scale + 1e-9)]);
}

/** The fields that give one colour a share. */
export function withShare(query, at, percent) {
  const palette = query.moved === at ? query.palette : fitted(query);
  return { palette: palette.with(at, [palette[at][0], percent]), moved: at };
}
