-- Answers a scrape with the applications' metrics, then those of Envoy's that are wanted.
-- The settings come from the route. A match is a text to find in the name between two
-- line breaks, or an automaton.

local function is_word(c) return c ~= "" and c ~= ":" end

-- What holds before the character at a position, in the bits of Go's syntax.EmptyOp.
local function surroundings(name, at)
  local before, after = name:sub(at - 1, at - 1), name:sub(at, at)
  return (before == "" and 5 or 0) + (after == "" and 10 or 0) + (is_word(before) ~= is_word(after) and 16 or 32)
end

local function accepts(automaton, name)
  local pending = {}
  for at = 1, #name + 1 do
    local seen, following, c, holds = {}, {}, name:sub(at, at), surroundings(name, at)
    pending[#pending + 1] = automaton.start
    while #pending > 0 do
      local state = automaton.states[table.remove(pending)]
      if state.final then return true end
      if not seen[state] then
        seen[state] = true
        if state.takes then
          if c ~= "" and state.takes:find(c, 1, true) then following[#following + 1] = state.next end
        elseif bit.band(state.needs or 0, bit.bnot(holds)) == 0 then
          pending[#pending + 1] = state.next
          pending[#pending + 1] = state.other
        end
      end
    end
    pending = following
  end
  return false
end

local function meets(matches, name)
  local framed = "\n" .. name .. "\n"
  for _, match in ipairs(matches) do
    if type(match) == "string" then
      if framed:find(match, 1, true) then return true end
    elseif accepts(match, name) then
      return true
    end
  end
  return false
end

local function scrape(handle, application)
  local headers, body = handle:httpCall(application.cluster,
    {[":method"] = "GET", [":path"] = application.path, [":authority"] = application.authority, accept = "text/plain"}, "", 3000)
  if headers[":status"] ~= "200" then
    return "# " .. application.authority .. " answered " .. headers[":status"] .. "\n"
  end
  return (body or "") .. "\n"
end

function envoy_on_request(request)
  local settings, scraped = request:filterContext(), {}
  if not settings:get("query") then return end
  request:headers():replace(":path", request:headers():get(":path"):match("^[^?]*") .. settings:get("query"))
  for i, application in ipairs(settings:get("applications")) do scraped[i] = scrape(request, application) end
  request:streamInfo():dynamicMetadata():set("kds.metrics", "applications", table.concat(scraped))
end

function envoy_on_response(response)
  if response:headers():get(":status") ~= "200" then return end
  local settings = response:filterContext()
  local profile, exclude, include = settings:get("profile"), settings:get("exclude"), settings:get("include")
  local kept, rest, wanted = {response:streamInfo():dynamicMetadata():get("kds.metrics").applications}, "", false
  response:headers():remove("content-length")
  for chunk in response:bodyChunks() do
    local text, from = rest .. chunk:getBytes(0, chunk:length()), 1
    while true do
      local to = text:find("\n", from, true)
      if not to then break end
      local name = text:match("^# TYPE (%S+)", from)
      if name then wanted = meets(include, name) or meets(profile, name) and not meets(exclude, name) end
      if wanted then kept[#kept + 1] = text:sub(from, to) end
      from = to + 1
    end
    chunk:setBytes(table.concat(kept))
    kept, rest = {}, text:sub(from)
  end
end
