<!-- For WinSW 2, saved beside this file as datastation-service.exe. See docs/operations.md. -->
<service>
  <id>DataStation</id>
  <name>DataStation</name>
  <description>Sends rows from iMIS, SQL or files to partners.</description>
  <executable>%BASE%\venv\Scripts\datastation.exe</executable>
  <arguments>serve</arguments>
  <env name="DATASTATION_HOME" value="%BASE%\home"/>
  <startmode>Automatic</startmode>
  <onfailure action="restart" delay="5 sec"/>
  <!-- Only the service gets Ctrl-C, and it lets the runs under way finish. -->
  <stopparentprocessfirst>true</stopparentprocessfirst>
  <stoptimeout>15 min</stoptimeout>
  <logpath>%BASE%\logs</logpath>
  <log mode="roll-by-size"/>
</service>
