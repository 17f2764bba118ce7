# frozen_string_literal: true

require Rails.root.join('lib/inlay').to_s
