"""A simulation of CUDA at its C interfaces: the driver, the runtime, NVML, cuBLAS, NCCL and nvidia-smi.

The numbers of attributes and errors are those of NVIDIA's headers.
"""
