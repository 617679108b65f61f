-- Turns an OTLP batch of logs into lines. The body of a record is a list of pairs.
-- A key is "t" for a piece of text or "j" for a member of a JSON object, then "?"
-- if an empty value is left out or "!" if not, then the member's name.

local function varint(bytes, at)
  local value, scale = 0, 1
  repeat
    local byte = bytes:byte(at)
    value, scale, at = value + byte % 128 * scale, scale * 128, at + 1
  until byte < 128
  return value, at
end

-- within returns the protobuf fields that a path of field numbers leads to.
local function within(message, number, ...)
  if not number then return {message} end
  local found, at = {}, 1
  while at <= #message do
    local tag, size
    tag, at = varint(message, at)
    local wire = tag % 8
    if wire == 1 or wire == 5 then
      size = wire == 1 and 8 or 4
    else
      size, at = varint(message, at)
      if wire == 0 then size = 0 end
    end
    if tag == number * 8 + 2 then
      for _, inner in ipairs(within(message:sub(at, at + size - 1), ...)) do found[#found + 1] = inner end
    end
    at = at + size
  end
  return found
end

local function quoted(text)
  return '"' .. text:gsub('[%c"\\]', function(c) return string.format("\\u%04x", c:byte()) end) .. '"'
end

local function line(body)
  local parts, json = {}, false
  for _, pair in ipairs(within(body, 6, 1)) do
    local key, value = within(pair, 1)[1], within(pair, 2, 1)[1] or ""
    json = key:sub(1, 1) == "j"
    if key:sub(2, 2) == "!" or value ~= "-" then
      parts[#parts + 1] = json and quoted(key:sub(3)) .. ":" .. quoted(value) or value
    end
  end
  return json and "{" .. table.concat(parts, ",") .. "}\n" or table.concat(parts) .. "\n"
end

function envoy_on_request(request)
  local batch, lines = request:body(), {}
  for i, body in ipairs(within(batch:getBytes(0, batch:length()), 1, 2, 2, 5)) do lines[i] = line(body) end
  batch:setBytes(table.concat(lines))
end
