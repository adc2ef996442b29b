"""Speed and memory beside the peers, through the public interface."""
