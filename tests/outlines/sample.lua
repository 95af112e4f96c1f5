local coin = require("coin")

local Till = {
  limit = 100,
  open = function() return ring() end,
}

-- Adds up.
function Till:total(items)
  return coin.sum(items)
end

local function label(name)
  return name:upper()
end

describe("total", function()
  it("is zero", function()
    check(Till:total({}))
  end)
end)

return Till
