"""The rules that say what an array means. Every guess about an input is made here, once, and reported."""
