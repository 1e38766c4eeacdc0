# swaflow graph run sharpen.yaml --plugin libsharpen.so
nodes:
  - read_dataset: {path: faces}
  - decode
  - sharpen: {amount: 1.5}
  - save_images: {out: sharpened}
