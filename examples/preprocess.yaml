# Drops blurry faces, equalizes the rest, and saves them as shards and as previews.
nodes:
  - read_dataset: {path: faces}
  - decode
  - drop_blurry: {min_sharpness: 100}
  - equalize
  - write_shards: {out: shards}

  - batch: {size: 32}
    from: equalize
  - save_preview: {out: previews}
