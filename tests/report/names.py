CLASSES = ["<script>", "=1+1", '"><b>三角']
MODEL = "<script>=1+1.onnx"
PAGES = ["verify", "bench", "eval", "score", "compare", "parity"]
