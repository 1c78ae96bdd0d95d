float16, float32 = "fp16", "fp32"
