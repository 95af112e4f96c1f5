try:
    import fast
    import faster
except ImportError:
    fast = None

if fast:
    def one():
        return 2
else:
    def one():
        return 10
