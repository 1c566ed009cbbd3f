"""cvk-guard: an admission webhook for clusters that run Cisco Virtual Kubelet."""

__version__ = "0.2.0"
