try:
    import fast
except ImportError:
    fast = None

if fast:
    def one():
        return 1
else:
    def one():
        return 20
