# frozen_string_literal: true

require_relative 'inlay/schema'
require_relative 'inlay/searchable'
require_relative 'inlay/sqlite'

# Inlay for Rails, on SQLite and PostgreSQL.
module Inlay
  # @param table [String, Symbol]
  # @return [String] the name of the table's index
  def self.index_of(table)
    "#{table}_search"
  end

  # @param connection [ActiveRecord::ConnectionAdapters::AbstractAdapter]
  # @param function [String] a name, as SQL
  # @param arguments [Array<String>] texts, which are quoted here
  # @return [String] the call, as SQL
  def self.call(connection, function, *arguments)
    "#{function}(#{arguments.map { |text| connection.quote(text) }.join(', ')})"
  end
end

ActiveSupport.on_load(:active_record) do
  ActiveRecord::Migration.include Inlay::Migration
  ActiveRecord::SchemaDumper.prepend Inlay::SchemaDumper
end

ActiveSupport.on_load(:active_record_sqlite3adapter) { prepend Inlay::SQLite }
