package shapes

import kotlin.math.max

/** A box. */
@Serializable
class Box(val size: Int) {
    val area: Int
        get() = max(size, 1)

    constructor() : this(1)

    fun get(x: Int): Box = helper.find(x)
    fun get(x: String) = 2

    companion object {
        fun build() = Box()
    }
}

enum class Side { LEFT, RIGHT }

fun String.toBox(): Box = Box(length)
