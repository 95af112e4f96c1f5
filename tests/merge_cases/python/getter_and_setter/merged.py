class Box:
    @property
    def size(self):
        return int(self._size)

    @size.setter
    def size(self, value):
        self._size = abs(value)
